# Both hold their own copy of the core, so they run wherever they are put.
add_subdirectory(stack)

find_path(JU_JIT_READER_DIR gdb/jit-reader.h DOC "The folder that holds gdb/jit-reader.h")
if(NOT JU_JIT_READER_DIR OR NOT JU_NATIVE)
    message(STATUS "No gdb/jit-reader.h, or no gdb for this build: leaving out the gdb plug-in")
    return()
endif()
add_library(jitunwind-gdb MODULE gdb_reader.c)
set_target_properties(jitunwind-gdb PROPERTIES PREFIX "" C_VISIBILITY_PRESET hidden)
target_include_directories(jitunwind-gdb SYSTEM PRIVATE "${JU_JIT_READER_DIR}")
target_link_libraries(jitunwind-gdb PRIVATE jitunwind::static)
target_link_options(jitunwind-gdb PRIVATE LINKER:--exclude-libs,ALL)
install(TARGETS jitunwind-gdb LIBRARY DESTINATION "${CMAKE_INSTALL_LIBDIR}/gdb")
