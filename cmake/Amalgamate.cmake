# Writes OUTPUT/jitunwind.h and OUTPUT/jitunwind.c from SOURCES and the headers they include.
# usage: cmake -DROOT=... -DOUTPUT=... -DVERSION=... -DSOURCES=... -P Amalgamate.cmake
cmake_minimum_required(VERSION 3.16...3.25)

# Sets <result> to a file's text, with each internal header in place of its first #include. A file
# that was seen before gives nothing, and so does a public header, which goes to jitunwind.h.
function(expand path result)
    set(${result} "" PARENT_SCOPE)
    get_property(seen GLOBAL PROPERTY "seen ${path}")
    if(seen)
        return()
    endif()
    set_property(GLOBAL PROPERTY "seen ${path}" TRUE)

    file(RELATIVE_PATH name "${ROOT}" "${path}")
    get_filename_component(folder "${path}" DIRECTORY)
    file(READ "${path}" text)
    string(PREPEND text "\n/* ==== ${name} ==== */\n")
    string(REGEX MATCHALL "\n#include (\"[^\"]+\"|<jitunwind/[^>]+>)" lines "${text}")
    foreach(line IN LISTS lines)
        string(REGEX REPLACE "\n#include .(.*)." "\\1" included "${line}")
        find_file(header ${included} PATHS "${folder}" "${ROOT}" "${ROOT}/include" NO_DEFAULT_PATH)
        set(found "${header}")
        unset(header CACHE)
        if(NOT found)
            message(FATAL_ERROR "${name} includes ${included}, which is not in ${ROOT}")
        endif()
        expand("${found}" contents)
        string(REPLACE "${line}" "${contents}" text "${text}")
    endforeach()

    if(name MATCHES "^include/")
        file(APPEND "${OUTPUT}/jitunwind.h" "${text}")
    else()
        set(${result} "${text}" PARENT_SCOPE)
    endif()
endfunction()

file(READ "${ROOT}/LICENSE" licence)
set(banner "/* jitunwind ${VERSION}. Generated: do not edit.\n\n${licence}*/\n")
file(WRITE "${OUTPUT}/jitunwind.h" "${banner}")
file(WRITE "${OUTPUT}/jitunwind.c" "${banner}")
foreach(macro _GNU_SOURCE JU_NO_HANDOVER)
    file(APPEND "${OUTPUT}/jitunwind.c" "#ifndef ${macro}\n#define ${macro}\n#endif\n")
endforeach()
# Outside a header, clang warns of the inline functions that only other CPUs use.
file(APPEND "${OUTPUT}/jitunwind.c"
    "#pragma GCC diagnostic ignored \"-Wunused-function\"\n#include \"jitunwind.h\"\n")
foreach(path IN ITEMS "${ROOT}/include/jitunwind/jitunwind.h" LISTS SOURCES)
    expand("${path}" text)
    file(APPEND "${OUTPUT}/jitunwind.c" "${text}")
endforeach()
