ju_add_bench_worker(throw STATIC SOURCES throw.cpp LIBRARIES ju_test_support)

find_program(MONO_COMPILER mcs)
if(MONO_COMPILER)
    set(program "${JU_BENCH_DIR}/bench_throw_mono.exe")
    add_custom_command(OUTPUT "${program}" DEPENDS Throw.cs VERBATIM
        COMMAND "${MONO_COMPILER}" -optimize+ "-out:${program}" "${CMAKE_CURRENT_SOURCE_DIR}/Throw.cs")
    add_custom_target(bench_throw_mono DEPENDS "${program}")
    add_dependencies(bench-workers bench_throw_mono)
endif()
