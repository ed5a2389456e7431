ju_core_sources(
    libraries.c
    nongnu.c
    routes.c
    self_test.c
    table.c
    tables.c
)
