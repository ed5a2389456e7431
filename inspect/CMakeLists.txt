ju_core_sources(
    check.c
    snapshot.c
    snapshot_navigate.c
    suspend.c
)
