ju_core_sources(backtrace.c cache.c check.c general.c inspect.c locate.c memory.c module.c print.c resume.c rule.c stack.c
    shadow.c start.c step.c symbol.c thread.c transition.c)
ju_core_sources(remote.c remote_frame.c remote_module.c remote_process.c remote_symbol.c
    remote_table.c remote_tracee.c root.c)
ju_core_sources(os_linux.c snapshot.c snapshot_navigate.c suspend.c)
