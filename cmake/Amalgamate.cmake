# Writes OUTPUT/jitunwind.h and OUTPUT/jitunwind.c from SOURCES and the headers they include.
# usage: cmake -DROOT=... -DOUTPUT=... -DVERSION=... -DSOURCES=... -P Amalgamate.cmake
cmake_minimum_required(VERSION 3.16...3.25)

set(own_include "\n#include (\"[^\"\n]+\"|<jitunwind/[^>\n]+>)[^\n]*")

# Appends a file to its half of the pair, once, after the files that it includes.
function(append path)
    get_property(seen GLOBAL PROPERTY "seen ${path}")
    if(seen)
        return()
    endif()
    set_property(GLOBAL PROPERTY "seen ${path}" TRUE)

    file(READ "${path}" text)
    string(PREPEND text "\n")
    get_filename_component(folder "${path}" DIRECTORY)
    string(REGEX MATCHALL "\n#include (\"|<jitunwind/)[^\">]+" includes "${text}")
    list(TRANSFORM includes REPLACE "\n#include [\"<]" "")
    foreach(name IN LISTS includes)
        find_file(header ${name} PATHS "${folder}" "${ROOT}" "${ROOT}/include" NO_DEFAULT_PATH)
        set(found "${header}")
        unset(header CACHE)
        if(NOT found)
            message(FATAL_ERROR "${path} includes ${name}, which is not in ${ROOT}")
        endif()
        append("${found}")
    endforeach()
    string(REGEX REPLACE "${own_include}" "" text "${text}")

    file(RELATIVE_PATH name "${ROOT}" "${path}")
    set(half jitunwind.c)
    if(name MATCHES "^include/")
        set(half jitunwind.h)
    endif()
    file(APPEND "${OUTPUT}/${half}" "\n/* ==== ${name} ==== */${text}")
endfunction()

file(READ "${ROOT}/LICENSE" licence)
set(banner "/* jitunwind ${VERSION}. Generated: do not edit.\n\n${licence}*/\n")
file(WRITE "${OUTPUT}/jitunwind.h" "${banner}")
file(WRITE "${OUTPUT}/jitunwind.c"
    "${banner}#ifndef _GNU_SOURCE\n#define _GNU_SOURCE\n#endif\n#include \"jitunwind.h\"\n")
foreach(path IN ITEMS "${ROOT}/include/jitunwind/jitunwind.h" LISTS SOURCES)
    append("${path}")
endforeach()
