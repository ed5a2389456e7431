ju_core_sources(foreign.c import.c nongnu.c prepare.c publish.c register.c self_test.c system_table.c tools.c unwinders.c)
