# Debian's cross compiler for CMAKE_SYSTEM_PROCESSOR, with the libraries fetched for that CPU.
include("${CMAKE_CURRENT_LIST_DIR}/../Deps.cmake")
set(ju_triple ${CMAKE_SYSTEM_PROCESSOR}-linux-gnu)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_C_COMPILER ${ju_triple}-gcc)
set(CMAKE_CXX_COMPILER ${ju_triple}-g++)

set(CMAKE_FIND_ROOT_PATH "${JU_DEPS}/${ju_triple}" /usr/${ju_triple})
set(CMAKE_FIND_ROOT_PATH_MODE_PROGRAM NEVER)
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_PACKAGE ONLY)
set(ENV{PKG_CONFIG_LIBDIR} "${JU_DEPS}/${ju_triple}/lib/pkgconfig")
