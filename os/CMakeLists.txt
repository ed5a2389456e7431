ju_core_sources(
    probe.c
    stack.c
    stop.c
    tracee.c
)
