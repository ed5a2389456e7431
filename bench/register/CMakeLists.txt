ju_add_bench_worker(register STATIC SOURCES register.c)
