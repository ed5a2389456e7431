include(import.cmake)
