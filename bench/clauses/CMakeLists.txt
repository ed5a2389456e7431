ju_add_bench_worker(clauses STATIC SOURCES clauses.c LIBRARIES ju_bench_baselines)
