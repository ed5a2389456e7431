add_library(ju_test_samples STATIC samples.c readelf.c)
target_include_directories(ju_test_samples PRIVATE "${PROJECT_SOURCE_DIR}/include")
target_link_libraries(ju_test_samples PRIVATE ju_cmocka)

foreach(part records rows expression dump)
    ju_add_test(dwarf_${part} SOURCES ${part}_test.c LIBRARIES ju_test_samples)
endforeach()
ju_add_test(dwarf_lsda SOURCES lsda_test.c LIBRARIES ju_test_samples INTERNAL)

# One host reads the libraries of every CPU.
if(JU_NATIVE)
    add_executable(dwarf_library library_test.c)
    target_link_libraries(dwarf_library PRIVATE ju_test_samples ju_cmocka jitunwind::jitunwind dw elf)

    function(ju_add_library_test name path left_out)
        ju_add_command_test(dwarf_${name} COMMAND dwarf_library "${path}" "${left_out}" NEEDS "${path}")
    endfunction()

    set(host "/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}")
    ju_add_library_test(libLLVM "${host}/libLLVM-19.so" every_lsda_decodes) # it has no LSDAs
    foreach(library libc libstdc++)
        ju_add_library_test(${library} "${host}/${library}.so.6" none)
        foreach(cpu aarch64 i686 powerpc64le riscv64)
            ju_add_library_test(${library}_${cpu} "/usr/${cpu}-linux-gnu/lib/${library}.so.6" none)
        endforeach()
    endforeach()
endif()
