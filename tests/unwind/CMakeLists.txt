include(walks.cmake)
include(remote.cmake)
