# The local walker.
add_library(ju_walks STATIC walks.c)
target_link_libraries(ju_walks PUBLIC ju_test_support ju_cmocka)
if(JU_SANITIZE)
    target_compile_definitions(ju_walks PUBLIC SANITIZED)
endif()

# Plug-ins without frame pointers, by this build's compiler and, natively, by both. The first two
# differ only in the size of a frame.
set(compilers "${CMAKE_C_COMPILER}")
if(JU_NATIVE)
    find_program(JU_GCC gcc)
    find_program(JU_CLANG NAMES clang-19 clang)
    list(APPEND compilers "${JU_GCC}" "${JU_CLANG}")
    list(FILTER compilers EXCLUDE REGEX NOTFOUND)
endif()
set(frame_plugins)
foreach(compiler IN LISTS compilers)
    foreach(flags "-O2;-DPADDING=256" "-O2;-DPADDING=320" -O0)
        list(LENGTH frame_plugins number)
        set(plugin "${CMAKE_CURRENT_BINARY_DIR}/frames${number}.so")
        add_custom_command(OUTPUT "${plugin}" DEPENDS compiled_frames.c VERBATIM
            COMMAND "${compiler}" ${flags} -fomit-frame-pointer -fasynchronous-unwind-tables -shared
                -fPIC "-I${PROJECT_SOURCE_DIR}" "${CMAKE_CURRENT_SOURCE_DIR}/compiled_frames.c"
                -o "${plugin}")
        list(APPEND frame_plugins "${plugin}")
    endforeach()
endforeach()
add_custom_target(ju_frame_plugins ALL DEPENDS ${frame_plugins})

ju_add_test(unwind_backtrace SOURCES backtrace_test.c compiled_frames.c LIBRARIES ju_walks
    ARGS ${frame_plugins} ACCEL)
foreach(name cursor hostile symbol transition)
    ju_add_test(unwind_${name} SOURCES ${name}_test.c LIBRARIES ju_walks)
endforeach()

# One replaces malloc and the other single-steps, which the sanitizers' own runtimes cannot bear.
if(NOT JU_SANITIZE)
    ju_add_test(unwind_sampling SOURCES sampling_test.c LIBRARIES ju_walks ARGS ${plugin})
    ju_add_test(unwind_check SOURCES check_test.c LIBRARIES ju_walks)
endif()
