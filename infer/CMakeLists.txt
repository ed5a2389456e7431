option(JU_INFER "Build jitunwind-infer, if Zydis is installed" ON)
if(NOT JU_INFER)
    return()
endif()

# Zydis has this header from version 4 on.
find_path(JU_ZYDIS_INCLUDE_DIR Zydis/Encoder.h)
find_library(JU_ZYDIS_LIBRARY Zydis)
if(NOT JU_ZYDIS_INCLUDE_DIR OR NOT JU_ZYDIS_LIBRARY)
    message(STATUS "jitunwind-infer is left out: Zydis 4 (libzydis-dev) was not found")
    return()
endif()
add_library(ju_zydis UNKNOWN IMPORTED GLOBAL)
set_target_properties(ju_zydis PROPERTIES
    IMPORTED_LOCATION "${JU_ZYDIS_LIBRARY}"
    INTERFACE_INCLUDE_DIRECTORIES "${JU_ZYDIS_INCLUDE_DIR}")

ju_add_library(jitunwind-infer
    DESCRIPTION "Infers unwind rules from machine code for jitunwind"
    SOURCES
        aarch64.c analysis.c calls.c entries.c flow.c frame.c infer.c listing.c path.c rules.c
        unreached.c x86_64.c x86_form.c
    LIBRARIES ju_zydis)
