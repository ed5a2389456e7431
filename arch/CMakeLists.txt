ju_core_sources(cpu.c host.c aarch64.c x86_64.c)
