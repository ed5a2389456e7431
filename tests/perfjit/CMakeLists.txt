ju_add_test(perfjit_files SOURCES files_test.c dump_reader.c)

if(JU_NATIVE)
    add_executable(profiled profiled.c)
    target_link_libraries(profiled PRIVATE ju_test_support jitunwind::static)
    ju_add_command_test(perfjit_perf
        COMMAND "${JU_IF_PERF_RECORDS}" python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/perf_test.py" Perf)
    ju_add_command_test(perfjit_variable
        COMMAND python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/perf_test.py" Variable)
endif()
