ju_add_bench_worker(rows SOURCES rows.c LIBRARIES dw elf)
target_compile_definitions(bench_rows PRIVATE "LIBRARIES=\"/usr/lib/${CMAKE_LIBRARY_ARCHITECTURE}\"")
ju_add_bench_worker(import SOURCES import.c)
