ju_core_sources(
    dynamic.c
    module.c
)
