if(NOT JU_ORC OR CMAKE_CROSSCOMPILING)
    return()
elseif(NOT TARGET jitunwind::orc)
    ju_add_skipped_test(orc "LLVM is not installed")
    return()
endif()

# The one adapter is tested with each LLVM.
foreach(version 14 19 22)
    if(NOT TARGET ju_llvm_${version})
        ju_add_skipped_test(orc_${version} "LLVM ${version} is not installed")
        continue()
    endif()
    add_library(ju_lljit_${version} STATIC lljit.c)
    target_link_libraries(ju_lljit_${version} PUBLIC jitunwind::orc ju_llvm_${version})
    set(libraries ju_lljit_${version} ju_test_cxx)
    ju_add_test(orc_index_${version} ACCEL SOURCES orc_index_test.c LIBRARIES ${libraries})
    if(version GREATER 14)
        ju_add_test(orc_${version} ACCEL SOURCES orc_test.c LIBRARIES ${libraries})
    endif()
endforeach()

find_program(JU_CLANG clang-19)
if(NOT JU_NATIVE OR NOT JU_CLANG)
    return()
endif()

foreach(guest guest_debugged.c guest_throwing.cpp)
    add_custom_command(OUTPUT ${guest}.ll DEPENDS ${guest} VERBATIM
        COMMAND "${JU_CLANG}" -g -S -emit-llvm "-I${PROJECT_SOURCE_DIR}/include" -o ${guest}.ll
            "${CMAKE_CURRENT_SOURCE_DIR}/${guest}")
endforeach()
add_custom_target(orc_guests ALL DEPENDS guest_debugged.c.ll guest_throwing.cpp.ll)

foreach(version 19 22)
    if(NOT TARGET ju_llvm_${version})
        continue()
    endif()
    add_executable(orc_debuggee_${version} orc_debuggee.c)
    target_compile_options(orc_debuggee_${version} PRIVATE -g)
    target_link_libraries(orc_debuggee_${version} PRIVATE ju_lljit_${version})
    ju_add_command_test(orc_gdb_${version} COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/orc_gdb_test.sh"
        $<TARGET_FILE:orc_debuggee_${version}> guest_debugged.c.ll)
    foreach(kind orc orc-lazy mcjit)
        ju_add_command_test(lli_${version}_${kind} LABELS accel
            COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/lli_test.sh" $<TARGET_FILE:jitunwind::accel>
                lli-${version} -jit-kind=${kind} guest_throwing.cpp.ll)
    endforeach()
endforeach()
