ju_core_sources(
    nongnu.c
    self_test.c
    tables.c
    unwinders.c
)
