# Static, since the peer borrows the library's own writer of images.
ju_add_bench_worker(tools_static SOURCES tools.c)
