ju_core_sources(
    check.c
    check_calls.c
    snapshot.c
    snapshot_navigate.c
    suspend.c
)
