# The variants of plugin.c that plugins.h describes.
add_library(ju_elf_plugins INTERFACE)
target_compile_definitions(ju_elf_plugins INTERFACE "PLUGIN_FOLDER=\"${CMAKE_CURRENT_BINARY_DIR}\"")
target_link_libraries(ju_elf_plugins INTERFACE ${CMAKE_DL_LIBS})
foreach(letter a b)
    set(long --build-id=0x0102030405060708090${letter},--hash-style=gnu)
    set(short --build-id=0x010${letter},--hash-style=sysv)
    set(none --build-id=none,--hash-style=gnu,-z,relro,-z,now)
    foreach(kind long short none)
        set(plugin elf_${kind}_${letter})
        add_library(${plugin} SHARED plugin.c)
        target_compile_definitions(${plugin} PRIVATE NAME=named_${letter})
        target_link_options(${plugin} PRIVATE LINKER:${${kind}})
        add_dependencies(ju_elf_plugins ${plugin})
    endforeach()
endforeach()

# Wide alignment leaves gaps between the program's segments.
ju_add_test(elf_modules INTERNAL SOURCES module_test.c LIBRARIES ju_elf_plugins)
target_link_options(elf_modules PRIVATE LINKER:-z,max-page-size=0x100000,-z,separate-code)

ju_add_test(elf_reader INTERNAL SOURCES reader_test.c)
