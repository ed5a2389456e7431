ju_core_sources(
    module.c
)
