ju_core_sources(error.c lock.c map.c memory.c pool.c probe.c reader.c writer.c)
