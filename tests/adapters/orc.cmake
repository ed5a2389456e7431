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
        add_library(ju_jitlink_${version} STATIC jitlink.cpp)
        # Optimising LLVM's templates and describing them would triple the time to compile this.
        target_compile_options(ju_jitlink_${version} PRIVATE -O0 -g1)
        target_link_libraries(ju_jitlink_${version} PUBLIC ju_lljit_${version})
        ju_add_test(jitlink_${version} ACCEL SOURCES jitlink_test.c
            LIBRARIES ju_jitlink_${version} ju_test_cxx)
        # From version 13 on, libgcc aborts if a table was registered twice.
        set(libgcc "${JU_DEPS}/gcc-14/lib")
        if(JU_NATIVE)
            ju_add_command_test(jitlink_${version}_libgcc_14 COMMAND jitlink_${version}
                NEEDS "${libgcc}/libgcc_s.so.1" ENVIRONMENT "LD_LIBRARY_PATH=${libgcc}")
        endif()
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
set(guests guest_debugged.c.ll guest_throwing.cpp.ll)

# Makes <output> from guest_optimised.c with clang and these further options.
macro(ju_add_optimised_guest output)
    add_custom_command(OUTPUT ${output} DEPENDS guest_optimised.c guest_optimised.h VERBATIM
        COMMAND "${JU_CLANG}" -O2 -g -fPIE ${ARGN} -o ${output}
            "${CMAKE_CURRENT_SOURCE_DIR}/guest_optimised.c")
    list(APPEND guests ${output})
endmacro()
ju_add_optimised_guest(guest_optimised.c.ll -S -emit-llvm)
ju_add_optimised_guest(guest_dwarf5.o -c -gdwarf-5)
ju_add_optimised_guest(guest_dwarf4_sections.o -c -gdwarf-4 -ffunction-sections)
add_custom_target(orc_guests ALL DEPENDS ${guests})

foreach(version 19 22)
    if(NOT TARGET ju_llvm_${version})
        continue()
    endif()
    add_executable(orc_debuggee_${version} orc_debuggee.c)
    target_compile_options(orc_debuggee_${version} PRIVATE -g)
    target_link_libraries(orc_debuggee_${version} PRIVATE ju_jitlink_${version})
    set(tools python3 -B "${CMAKE_CURRENT_SOURCE_DIR}/orc_tools_test.py"
        $<TARGET_FILE:orc_debuggee_${version}>)
    ju_add_command_test(orc_locations_${version} COMMAND ${tools} Locations
        NEEDS llvm-symbolizer-19)
    ju_add_command_test(orc_perf_${version} COMMAND "${JU_IF_PERF_RECORDS}" ${tools} Perf)
    ju_add_command_test(orc_gdb_${version} COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/orc_gdb_test.sh"
        $<TARGET_FILE:orc_debuggee_${version}> guest_debugged.c.ll)
    foreach(kind orc orc-lazy mcjit)
        ju_add_command_test(lli_${version}_${kind} LABELS accel
            COMMAND sh "${CMAKE_CURRENT_SOURCE_DIR}/lli_test.sh" $<TARGET_FILE:jitunwind::accel>
                lli-${version} -jit-kind=${kind} guest_throwing.cpp.ll)
    endforeach()
endforeach()
