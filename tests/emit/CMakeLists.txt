ju_add_test(emit_bytes SOURCES bytes_test.c LIBRARIES ju_test_samples)
ju_add_test(emit_errors SOURCES errors_test.c LIBRARIES ju_test_samples)
ju_add_test(emit_property SOURCES property_test.c random_rules.c LIBRARIES ju_test_samples INTERNAL)
ju_add_test(emit_readelf SOURCES readelf_test.c random_rules.c LIBRARIES ju_test_samples elf
    INTERNAL NATIVE_ONLY)
ju_add_test(emit_frames SOURCES frames_test.c LIBRARIES ju_walks ACCEL)
if(JU_SANITIZE MATCHES thread)
    target_compile_definitions(emit_frames PRIVATE UNDER_THREAD_SANITIZER)
endif()

if(JU_NATIVE)
    ju_add_command_test(emit_from_tcc COMMAND sh -c
        [[tcc -Wall -Werror -I"$1" "$2" -L"$3" -ljitunwind -Wl,-rpath="$3" -o tcc_user && ./tcc_user]]
        sh "${PROJECT_SOURCE_DIR}/include" "${CMAKE_CURRENT_SOURCE_DIR}/tcc_user.c"
        "$<TARGET_FILE_DIR:jitunwind::jitunwind>")
endif()
