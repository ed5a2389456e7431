set(CMAKE_SYSTEM_PROCESSOR aarch64)
include("${CMAKE_CURRENT_LIST_DIR}/debian-cross.cmake")
list(APPEND CMAKE_FIND_ROOT_PATH "${JU_DEPS}/infer-aarch64")
# "max" has pointer authentication and BTI. The architected cipher is slow to emulate.
set(CMAKE_CROSSCOMPILING_EMULATOR qemu-aarch64 -cpu max,pauth-impdef=on -L /usr/${ju_triple})
