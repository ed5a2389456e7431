# Defines jitunwind::jitunwind, ::static and ::accel, and ::infer, ::orc and ::ffi where installed.
include("${CMAKE_CURRENT_LIST_DIR}/jitunwind-targets.cmake")

foreach(_jitunwind_part IN LISTS jitunwind_FIND_COMPONENTS)
    if(TARGET jitunwind::${_jitunwind_part})
        set(jitunwind_${_jitunwind_part}_FOUND TRUE)
    elseif(jitunwind_FIND_REQUIRED_${_jitunwind_part})
        set(jitunwind_FOUND FALSE)
        set(jitunwind_NOT_FOUND_MESSAGE "jitunwind::${_jitunwind_part} is not installed")
    endif()
endforeach()
