ju_add_bench_worker(threads SOURCES threads.c LIBRARIES ju_test_support)
