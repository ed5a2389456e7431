include(walks.cmake)
include(remote.cmake)
include(suspend.cmake)
