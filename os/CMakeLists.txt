ju_core_sources(
    objects.c
    probe.c
    stack.c
    stop.c
    tracee.c
)
