if(TARGET ju_jitlink_19)
    ju_add_bench_worker(orc SOURCES orc.c LIBRARIES ju_jitlink_19 ju_test_cxx)
endif()
