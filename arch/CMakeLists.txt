ju_core_sources(cpu.c host.c prstatus.c aarch64.c i386.c ppc64le.c riscv64.c x86_64.c)
