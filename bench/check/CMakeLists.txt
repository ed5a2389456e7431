ju_add_bench_worker(check SOURCES check.c LIBRARIES ju_test_support)
