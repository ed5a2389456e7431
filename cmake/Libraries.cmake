# How a library is built, named and installed.

# ju_core_sources(<file>...)
# Adds files of the calling folder to libjitunwind.
function(ju_core_sources)
    list(TRANSFORM ARGN PREPEND "${CMAKE_CURRENT_SOURCE_DIR}/")
    set_property(GLOBAL APPEND PROPERTY JU_CORE_SOURCES ${ARGN})
endfunction()

# Installs <target> and names it jitunwind::<name>, in this build and in the CMake package.
function(ju_export_library target name)
    add_library(jitunwind::${name} ALIAS ${target})
    set_target_properties(${target} PROPERTIES
        EXPORT_NAME ${name}
        ARCHIVE_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}"
        LIBRARY_OUTPUT_DIRECTORY "${PROJECT_BINARY_DIR}")
    target_include_directories(${target} PUBLIC
        "$<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>"
        "$<INSTALL_INTERFACE:${CMAKE_INSTALL_INCLUDEDIR}>")
    install(TARGETS ${target} EXPORT jitunwind
        ARCHIVE DESTINATION "${CMAKE_INSTALL_LIBDIR}"
        LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}")
endfunction()

# Gives a shared library its version and its exports, from cmake/<version_script>.
function(ju_set_shared_abi target version_script)
    set(script "${PROJECT_SOURCE_DIR}/cmake/${version_script}")
    set_property(GLOBAL APPEND PROPERTY JU_SHARED_LIBRARIES $<TARGET_FILE:${target}>)
    set_target_properties(${target} PROPERTIES
        VERSION ${PROJECT_VERSION}
        SOVERSION ${PROJECT_VERSION_MAJOR}
        C_VISIBILITY_PRESET hidden
        CXX_VISIBILITY_PRESET hidden
        LINK_DEPENDS "${script}")
    # now: lazy binding is not safe in a signal handler.
    # nodelete: unwinders and debuggers keep pointers into us after dlclose.
    target_link_options(${target} PRIVATE
        "LINKER:--version-script=${script}"
        LINKER:-z,now,-z,relro,-z,nodelete,-z,noexecstack,-Bsymbolic-functions)
endfunction()

# ju_install_pkg_config(<name> DESCRIPTION <text> LIBS <flags> [LIBS_PRIVATE <flags>]
#                       [REQUIRES <modules>])
function(ju_install_pkg_config name)
    cmake_parse_arguments(PARSE_ARGV 1 PC "" "DESCRIPTION;LIBS;LIBS_PRIVATE;REQUIRES" "")
    # Paths are relative to the file, so that an installed tree can be moved.
    file(RELATIVE_PATH PC_INCLUDEDIR
        "${CMAKE_INSTALL_FULL_LIBDIR}/pkgconfig" "${CMAKE_INSTALL_FULL_INCLUDEDIR}")
    configure_file("${PROJECT_SOURCE_DIR}/cmake/library.pc.in" "${PROJECT_BINARY_DIR}/${name}.pc" @ONLY)
    install(FILES "${PROJECT_BINARY_DIR}/${name}.pc" DESTINATION "${CMAKE_INSTALL_LIBDIR}/pkgconfig")
endfunction()

# A shared library that links the shared core and finds it in its own folder.
function(ju_add_layer target version_script)
    add_library(${target} SHARED ${ARGN})
    target_link_libraries(${target} PUBLIC jitunwind)
    set_property(TARGET ${target} APPEND PROPERTY INSTALL_RPATH "$ORIGIN")
    ju_set_shared_abi(${target} ${version_script})
    string(REGEX REPLACE "^jitunwind-" "" name ${target})
    ju_export_library(${target} ${name})
endfunction()

# ju_add_library(jitunwind-<name> DESCRIPTION <text> SOURCES <file>... [LIBRARIES <private>...])
# An optional shared library on top of the core: jitunwind::<name> and jitunwind-<name>.pc.
function(ju_add_library target)
    cmake_parse_arguments(PARSE_ARGV 1 ARG "" "DESCRIPTION" "SOURCES;LIBRARIES")
    ju_add_layer(${target} adapter.map ${ARG_SOURCES})
    target_link_libraries(${target} PRIVATE ${ARG_LIBRARIES})
    ju_install_pkg_config(${target}
        DESCRIPTION "${ARG_DESCRIPTION}" LIBS -l${target} REQUIRES jitunwind)
endfunction()
