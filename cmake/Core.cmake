# libjitunwind, shared and static, from the files given to ju_core_sources(); and the accelerator.
get_property(JU_CORE_SOURCES GLOBAL PROPERTY JU_CORE_SOURCES)

# Each library defines the debuggers' two symbols in its own way. These files say why.
set(ju_debugger_pair "${PROJECT_SOURCE_DIR}/gdbjit/symbols.c")
set(ju_program_pair "${PROJECT_SOURCE_DIR}/gdbjit/program_symbols.c")
set_source_files_properties(${ju_program_pair} PROPERTIES COMPILE_DEFINITIONS JU_IN_PROGRAM)
set(ju_common_sources ${JU_CORE_SOURCES})
list(REMOVE_ITEM ju_common_sources ${ju_debugger_pair} ${ju_program_pair})

add_library(jitunwind-objects OBJECT ${ju_common_sources})
target_include_directories(jitunwind-objects PRIVATE include)
# The core finds the unwinder that it is linked with by itself.
target_compile_definitions(jitunwind-objects PRIVATE JU_NO_HANDOVER)
set_target_properties(jitunwind-objects PROPERTIES
    POSITION_INDEPENDENT_CODE ON
    C_VISIBILITY_PRESET hidden)

# Both are part of libc from glibc 2.34 on.
set(JU_SYSTEM_LIBRARIES -ldl -lpthread)

add_library(jitunwind SHARED $<TARGET_OBJECTS:jitunwind-objects> ${ju_debugger_pair})
target_compile_definitions(jitunwind PRIVATE JU_SHARED_CORE JU_NO_HANDOVER)
target_link_libraries(jitunwind PRIVATE ${JU_SYSTEM_LIBRARIES})
ju_set_shared_abi(jitunwind core.map)
ju_export_library(jitunwind jitunwind)
# See gdbjit/symbols.c. gdb drops what follows the @ from a name. LLVM's objcopy takes the symbol to
# make global by its old name, and GNU's by its new one.
add_custom_command(TARGET jitunwind POST_BUILD VERBATIM
    COMMAND "${CMAKE_OBJCOPY}" --redefine-sym=descriptor_for_gdb_13=__jit_debug_descriptor@GDB_13
        --globalize-symbol=descriptor_for_gdb_13
        --globalize-symbol=__jit_debug_descriptor@GDB_13 $<TARGET_FILE:jitunwind>)

# The walker finds native frames through PT_GNU_EH_FRAME, which gcc -static leaves out.
set(ju_static_flags ${JU_SYSTEM_LIBRARIES} -Wl,--eh-frame-hdr)
# gdb reads a program's descriptor for every JIT, so one that is loaded later must bind to it.
# Exported, the pair also survives stripping.
list(APPEND ju_static_flags
    -Wl,--export-dynamic-symbol=__jit_debug_descriptor,--export-dynamic-symbol=__jit_debug_register_code)
# These two come first in the archive, in this order. A program asks for the second before anything
# needs either, and any other link gets the first.
add_library(jitunwind-static-symbols OBJECT ${ju_debugger_pair} ${ju_program_pair})
target_include_directories(jitunwind-static-symbols PRIVATE include)
target_compile_definitions(jitunwind-static-symbols PRIVATE JU_NO_HANDOVER)
set_target_properties(jitunwind-static-symbols PROPERTIES POSITION_INDEPENDENT_CODE ON)
add_library(jitunwind-static STATIC
    $<TARGET_OBJECTS:jitunwind-static-symbols> $<TARGET_OBJECTS:jitunwind-objects>)
target_link_libraries(jitunwind-static INTERFACE ${ju_static_flags})
set_target_properties(jitunwind-static PROPERTIES OUTPUT_NAME jitunwind)
ju_export_library(jitunwind-static static)

list(JOIN ju_static_flags " " ju_static_flags)
ju_install_pkg_config(jitunwind
    DESCRIPTION "${PROJECT_DESCRIPTION}" LIBS -ljitunwind LIBS_PRIVATE "${ju_static_flags}")

# No program names a symbol of the accelerator, so --as-needed would drop it. Keeping it takes
# one argument, which build tools can neither split nor reorder.
ju_add_layer(jitunwind-accel accel.map
    accel/accessors.c accel/backtraces.c accel/exceptions.c accel/frames.c accel/real.c
    accel/threads.c)
target_compile_definitions(jitunwind-accel PRIVATE JU_NO_HANDOVER)
target_link_libraries(jitunwind-accel PRIVATE ${JU_SYSTEM_LIBRARIES})
ju_install_pkg_config(jitunwind-accel
    DESCRIPTION "Makes C++ exceptions and backtraces fast, in place of the system unwinder"
    LIBS -Wl,--push-state,--no-as-needed,-ljitunwind-accel,--pop-state
    REQUIRES jitunwind)
target_link_options(jitunwind-accel INTERFACE
    "LINKER:--push-state,--no-as-needed,$<TARGET_LINKER_FILE:jitunwind::accel>,--pop-state")

# The target `vendor` writes the core as one source file and one header.
set(JU_VENDOR_DIR "${PROJECT_BINARY_DIR}/vendored")
if(JU_TOP_LEVEL)
    add_custom_target(vendor
        COMMAND "${CMAKE_COMMAND}" "-DROOT=${PROJECT_SOURCE_DIR}" "-DOUTPUT=${JU_VENDOR_DIR}"
            -DVERSION=${PROJECT_VERSION} "-DSOURCES=${JU_CORE_SOURCES}"
            -P "${CMAKE_CURRENT_LIST_DIR}/Amalgamate.cmake"
        VERBATIM)
endif()
