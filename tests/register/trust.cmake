# What a production runtime relies on: failed allocations, limits, fork and exit, and a soak.
ju_add_test(register_failures INTERNAL SOURCES failure_test.c ../jitinfo/structure.c)
if(NOT JU_SANITIZE MATCHES thread) # It has one thread, and takes ten times as long there.
    ju_add_test(register_limits ACCEL SOURCES limits_test.c)
endif()
ju_add_test(register_process ACCEL SOURCES process_test.c LIBRARIES ju_test_thrower ju_test_churn)
ju_add_test(register_soak ACCEL SOURCES soak.c LIBRARIES ju_test_thrower ju_test_churn)

if(JU_NATIVE)
    ju_add_command_test(register_limits_ten_million COMMAND register_limits_accel 10000000)
    foreach(program register_failures register_process register_soak)
        foreach(version 14 16)
            set(folder "${JU_DEPS}/gcc-${version}/lib")
            ju_run_in(${program} gcc${version} "${folder}" "" "LD_LIBRARY_PATH=${folder}")
        endforeach()
    endforeach()
    foreach(program register_failures register_soak)
        ju_run_in(${program} nongnu "${NONGNU_LIBUNWIND}" "" "LD_PRELOAD=${NONGNU_LIBUNWIND}")
    endforeach()
    ju_run_in(register_soak llvm "${llvm}" "" "LD_PRELOAD=${llvm}")
endif()

ju_add_test(register_series INTERNAL SOURCES series_test.c ../jitinfo/structure.c)
