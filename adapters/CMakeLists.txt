add_subdirectory(orc)
add_subdirectory(ffi)
