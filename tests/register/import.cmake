ju_add_test(import SOURCES import_test.c LIBRARIES ju_test_samples)

add_library(import_plugin MODULE import_plugin.cpp)
set_target_properties(import_plugin PROPERTIES CXX_STANDARD 14)
target_compile_options(import_plugin PRIVATE -Wno-deprecated)
ju_add_test(import_compiled SOURCES import_compiled_test.cpp ARGS $<TARGET_FILE:import_plugin> ACCEL)
add_dependencies(import_compiled import_plugin)

# The same source as other compilers and options leave it: other encodings, and split functions.
function(ju_add_import_variant name compiler)
    set(source "${CMAKE_CURRENT_SOURCE_DIR}/import_plugin.cpp")
    set(plugin "${CMAKE_CURRENT_BINARY_DIR}/import_plugin_${name}.so")
    add_custom_command(OUTPUT "${plugin}" DEPENDS "${source}" VERBATIM
        COMMAND ${compiler} -std=c++14 -Wno-deprecated -shared -fPIC ${ARGN} "${source}" -o "${plugin}")
    add_custom_target(import_plugin_${name} DEPENDS "${plugin}")
    add_dependencies(import_compiled import_plugin_${name})
    ju_add_command_test(import_compiled_${name} COMMAND import_compiled "${plugin}")
endfunction()

if(JU_NATIVE AND CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
    ju_add_import_variant(gcc_large g++ -O0 -mcmodel=large -fno-dwarf2-cfi-asm)
    ju_add_import_variant(clang clang++-19 -O2)
    ju_add_import_variant(clang_large clang++-19 -O0 -mcmodel=large)
    ju_add_import_variant(clang_split clang++-19 -O2 -fbasic-block-sections=all)
endif()
