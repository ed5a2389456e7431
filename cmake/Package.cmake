# The headers, the CMake package and the Debian package.
install(DIRECTORY include/jitunwind DESTINATION "${CMAKE_INSTALL_INCLUDEDIR}")
install(FILES LICENSE DESTINATION "${CMAKE_INSTALL_DATAROOTDIR}/doc/jitunwind" RENAME copyright)

include(CMakePackageConfigHelpers)
write_basic_package_version_file(jitunwind-config-version.cmake COMPATIBILITY SameMajorVersion)
set(ju_package_dir "${CMAKE_INSTALL_LIBDIR}/cmake/jitunwind")
install(EXPORT jitunwind NAMESPACE jitunwind:: FILE jitunwind-targets.cmake
    DESTINATION "${ju_package_dir}")
install(FILES cmake/jitunwind-config.cmake "${PROJECT_BINARY_DIR}/jitunwind-config-version.cmake"
    DESTINATION "${ju_package_dir}")

if(JU_TOP_LEVEL)
    set(CPACK_GENERATOR DEB)
    set(CPACK_PACKAGE_CONTACT "the jitunwind authors")
    set(CPACK_STRIP_FILES ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION libdevel)
    set(CPACK_DEBIAN_PACKAGE_DEPENDS libgcc-s1) # The core opens it, which dpkg-shlibdeps cannot see.
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS "${PROJECT_BINARY_DIR}")
    set(CPACK_DEBIAN_PACKAGE_GENERATE_SHLIBS ON)
    include(CPack)
endif()
