# The tests' build of jitlink.cpp is not optimised, and the plug-in is compiled into it.
if(TARGET ju_lljit_19)
    ju_add_bench_worker(orc SOURCES orc.c "${PROJECT_SOURCE_DIR}/tests/adapters/jitlink.cpp"
        LIBRARIES ju_lljit_19 ju_test_cxx)
endif()
