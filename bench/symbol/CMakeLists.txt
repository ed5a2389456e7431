# libbacktrace is among gcc's own files.
find_program(JU_GCC gcc)
execute_process(COMMAND "${JU_GCC}" -print-file-name=libbacktrace.a
    OUTPUT_VARIABLE libbacktrace OUTPUT_STRIP_TRAILING_WHITESPACE)
if(IS_ABSOLUTE "${libbacktrace}")
    get_filename_component(folder "${libbacktrace}" DIRECTORY)
    ju_add_bench_worker(symbol SOURCES symbol.c LIBRARIES "${libbacktrace}" ${CMAKE_DL_LIBS})
    target_compile_options(bench_symbol PRIVATE "-idirafter${folder}/include")
    target_link_options(bench_symbol PRIVATE LINKER:--push-state,--no-as-needed,-lstdc++,--pop-state)
endif()
