# All of ju-stack but main() is a library, which the fuzz targets link too.
add_library(ju_stack_parts STATIC
    core_file.c
    core_notes.c
    debug_file.c
    demangle.c
    dump.c
    frame_table.c
    gdb_list.c
    growing_file.c
    guesses.c
    image.c
    inferred.c
    inflate.c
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

# Links <libraries> if <call> then builds, and sets JU_HAS_<name> here and in the sources. Linking is
# the test, since a cross compiler or musl's may see the host's headers or libraries.
include(CheckCSourceCompiles)
function(use_if_present name libraries header call loss)
    set(CMAKE_REQUIRED_LIBRARIES ${libraries})
    set(CMAKE_REQUIRED_QUIET ON)
    if(NOT JU_HAS_${name})
        unset(JU_HAS_${name} CACHE) # It may have been installed since.
    endif()
    check_c_source_compiles("#include <${header}>\nint main(void) { return !${call}; }" JU_HAS_${name})
    target_compile_definitions(ju_stack_parts PRIVATE JU_HAS_${name}=$<BOOL:${JU_HAS_${name}}>)
    if(JU_HAS_${name})
        target_link_libraries(ju_stack_parts PRIVATE ${libraries})
    else()
        message(STATUS "No ${header} for this build: ju-stack will ${loss}")
    endif()
endfunction()

use_if_present(LIBDW "dw;elf" elfutils/libdwfl.h "dwfl_errno()" "show no lines for native code")
use_if_present(LIBIBERTY iberty libiberty/demangle.h "rust_demangle(0, 0)" "not demangle names")
use_if_present(LIBDEFLATE deflate libdeflate.h "libdeflate_alloc_decompressor()"
    "read compressed debug files more slowly")
target_sources(ju_stack_parts PRIVATE $<IF:$<BOOL:${JU_HAS_LIBDW}>,debug_info.c,no_debug_info.c>)

# jitunwind-infer needs the shared core, so its sources are compiled again here.
target_compile_definitions(ju_stack_parts PRIVATE JU_HAS_INFER=$<TARGET_EXISTS:jitunwind-infer>)
if(TARGET jitunwind-infer)
    file(GLOB infer_sources CONFIGURE_DEPENDS "${PROJECT_SOURCE_DIR}/infer/*.c")
    target_sources(ju_stack_parts PRIVATE ${infer_sources})
    target_link_libraries(ju_stack_parts PRIVATE ju_zydis)
endif()

add_executable(ju-stack main.c)
target_link_libraries(ju-stack PRIVATE ju_stack_parts)
set_target_properties(ju-stack PROPERTIES RUNTIME_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}/tools")
install(TARGETS ju-stack RUNTIME DESTINATION "${CMAKE_INSTALL_BINDIR}")
install(FILES ju-stack.1 DESTINATION "${CMAKE_INSTALL_MANDIR}/man1")
