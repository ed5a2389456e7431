# libjitunwind, shared and static, from the files given to ju_core_sources(); and the accelerator.
get_property(JU_CORE_SOURCES GLOBAL PROPERTY JU_CORE_SOURCES)

# The debuggers' two symbols are exported by the shared library and local in the static one.
set(ju_debugger_pair "${PROJECT_SOURCE_DIR}/gdbjit/list.c")
set(ju_common_sources ${JU_CORE_SOURCES})
list(REMOVE_ITEM ju_common_sources ${ju_debugger_pair})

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
target_compile_definitions(jitunwind PRIVATE JU_SHARED_CORE)
target_link_libraries(jitunwind PRIVATE ${JU_SYSTEM_LIBRARIES})
ju_set_shared_abi(jitunwind core.map)
ju_export_library(jitunwind jitunwind)
# The descriptor has a local name and an exported one, and gdb keeps either. It takes an exported one
# for a copy of the program's, if that has a JIT too, so only .dynsym should have that.
add_custom_command(TARGET jitunwind POST_BUILD VERBATIM
    COMMAND "${CMAKE_OBJCOPY}" --strip-symbol=__jit_debug_descriptor@JITUNWIND_DEBUGGER
        $<TARGET_FILE:jitunwind>)

# The walker finds native frames through PT_GNU_EH_FRAME, which gcc -static leaves out.
set(ju_static_flags ${JU_SYSTEM_LIBRARIES} -Wl,--eh-frame-hdr)
add_library(jitunwind-static STATIC $<TARGET_OBJECTS:jitunwind-objects> ${ju_debugger_pair})
target_link_libraries(jitunwind-static INTERFACE ${ju_static_flags})
set_target_properties(jitunwind-static PROPERTIES
    OUTPUT_NAME jitunwind
    POSITION_INDEPENDENT_CODE ON
    C_VISIBILITY_PRESET hidden)
ju_export_library(jitunwind-static static)

list(JOIN ju_static_flags " " ju_static_flags)
ju_install_pkg_config(jitunwind
    DESCRIPTION "${PROJECT_DESCRIPTION}" LIBS -ljitunwind LIBS_PRIVATE "${ju_static_flags}")

# No program names a symbol of the accelerator, so --as-needed would drop it. Keeping it takes
# one argument, which build tools can neither split nor reorder.
ju_add_layer(jitunwind-accel accel.map accel/accel.c)
target_link_libraries(jitunwind-accel PRIVATE ${JU_SYSTEM_LIBRARIES})
ju_install_pkg_config(jitunwind-accel
    DESCRIPTION "Answers the system unwinder's lookups from jitunwind's table"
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
