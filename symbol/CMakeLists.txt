ju_core_sources(
    print.c
    symbol.c
)
