set(CMAKE_SYSTEM_PROCESSOR i686)
include("${CMAKE_CURRENT_LIST_DIR}/debian-cross.cmake")
# No emulator: an x86-64 host runs these programs itself.
