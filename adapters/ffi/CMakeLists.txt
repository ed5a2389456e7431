option(JU_FFI "Build the libffi adapter" ON)

# It reads the trampolines' bytes and calls nothing in libffi, so a bundled libffi works too.
if(JU_FFI)
    ju_add_library(jitunwind-ffi
        DESCRIPTION "Registers libffi's closures with jitunwind"
        SOURCES closure.c trampolines.c
        LIBRARIES ${JU_SYSTEM_LIBRARIES})
endif()
