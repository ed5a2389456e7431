# All of ju-stack but main() is a library, which the fuzz targets link too.
add_library(ju_stack_parts STATIC
    core_file.c
    core_notes.c
    debug_file.c
    demangle.c
    dump.c
    frame_table.c
    gdb_list.c
    image.c
    jitdump.c
    json.c
    live.c
    modules.c
    options.c
    other_jits.c
    perf_map.c
    place.c
    pool.c
    ranges.c
    sampler.c
    stack.c
    target.c
    text.c
)
target_link_libraries(ju_stack_parts PUBLIC jitunwind::static)

# Linking is the test, since a cross compiler or musl's may see the host's headers or libraries.
include(CheckCSourceCompiles)
set(CMAKE_REQUIRED_LIBRARIES dw elf)
check_c_source_compiles("#include <elfutils/libdwfl.h>\nint main(void) { return dwfl_errno(); }"
    JU_HAS_LIBDW)
if(JU_HAS_LIBDW)
    target_sources(ju_stack_parts PRIVATE debug_info.c)
    target_link_libraries(ju_stack_parts PRIVATE dw elf)
else()
    message(STATUS "No libdw for this build: ju-stack will show no lines for native code")
    target_sources(ju_stack_parts PRIVATE no_debug_info.c)
endif()

set(CMAKE_REQUIRED_LIBRARIES iberty)
check_c_source_compiles(
    "#include <libiberty/demangle.h>\nint main(void) { return !rust_demangle(\"\", 0); }"
    JU_HAS_LIBIBERTY)
target_compile_definitions(ju_stack_parts PRIVATE JU_HAS_LIBIBERTY=$<BOOL:${JU_HAS_LIBIBERTY}>)
if(JU_HAS_LIBIBERTY)
    target_link_libraries(ju_stack_parts PRIVATE iberty)
else()
    message(STATUS "No libiberty for this build: ju-stack will not demangle names")
endif()

add_executable(ju-stack main.c)
target_link_libraries(ju-stack PRIVATE ju_stack_parts)
set_target_properties(ju-stack PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tools")
install(TARGETS ju-stack RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")
install(FILES ju-stack.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
