include(import.cmake)
include(unwinders.cmake)
include(trust.cmake)
