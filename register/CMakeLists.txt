ju_core_sources(
    accelerate.c
    fde_finder.c
    foreign.c
    import.c
    next.c
    prepare.c
    publish.c
    register.c
    settings.c
    start_up.c
    takeover.c tools.c
    true_fde.c
    verbose.c
)
