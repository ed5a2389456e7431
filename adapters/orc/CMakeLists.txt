option(JU_ORC "Build the LLVM ORC adapter if LLVM's C headers and libdw are found" ON)
if(NOT JU_ORC)
    return()
endif()

# The adapter links no LLVM. It uses the program's, so one build fits every version, and a
# process never ends up with two.
file(GLOB debian_folders /usr/lib/llvm-*/include)
find_path(JU_LLVM_INCLUDE_DIR llvm-c/LLJIT.h HINTS ${LLVM_INCLUDE_DIRS} PATHS ${debian_folders})
find_path(JU_LIBDW_INCLUDE_DIR elfutils/libdwfl.h)
find_library(JU_LIBDW dw)
find_library(JU_LIBELF elf)
if(JU_LLVM_INCLUDE_DIR AND JU_LIBDW_INCLUDE_DIR AND JU_LIBDW AND JU_LIBELF)
    ju_add_library(jitunwind-orc
        DESCRIPTION "Registers the functions of LLVM's ORC JIT with jitunwind"
        SOURCES debug_info.c index.c jit.c link.c memory.c object.c publish.c
            "${PROJECT_SOURCE_DIR}/elf/reader.c"
        LIBRARIES ${JU_LIBDW} ${JU_LIBELF} ${JU_SYSTEM_LIBRARIES})
    target_include_directories(jitunwind-orc SYSTEM PRIVATE
        "${JU_LLVM_INCLUDE_DIR}" "${JU_LIBDW_INCLUDE_DIR}")
endif()

# ju_llvm_<version>: Debian's packages, for our own examples, tests and benchmarks.
foreach(version 14 19 22)
    set(root /usr/lib/llvm-${version})
    if(JU_TOP_LEVEL AND EXISTS ${root}/include/llvm-c
            AND EXISTS /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libLLVM-${version}.so)
        add_library(ju_llvm_${version} SHARED IMPORTED GLOBAL)
        set_target_properties(ju_llvm_${version} PROPERTIES
            IMPORTED_LOCATION /usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}/libLLVM-${version}.so
            INTERFACE_INCLUDE_DIRECTORIES ${root}/include)
    endif()
endforeach()
