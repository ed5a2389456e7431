include(walks.cmake)
