ju_core_sources(
    check.c
    check_calls.c
    crash.c
    snapshot.c
    snapshot_navigate.c
    suspend.c
)
