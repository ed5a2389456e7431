ju_core_sources(
    foreign.c
    import.c
    prepare.c
    publish.c
    register.c
    tools.c
)
