ju_core_sources(
    dynamic.c
    index.c
    module.c
    reader.c
)
