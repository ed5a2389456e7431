set(CMAKE_SYSTEM_PROCESSOR powerpc64le)
include("${CMAKE_CURRENT_LIST_DIR}/debian-cross.cmake")
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-ppc64le -L /usr/${ju_triple})
