ju_core_sources(
    module_names.c
    native.c
    print.c
    symbol.c
)
