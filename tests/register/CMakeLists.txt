include(import.cmake)
include(unwinders.cmake)
include(trust.cmake)
include(process.cmake)
