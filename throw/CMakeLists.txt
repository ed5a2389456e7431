ju_core_sources(abort.c call.c clauses.c cxx.c dispatch.c native.c personality.c signal.c trace.c)
