ju_add_test(symbol_names SOURCES symbol_test.c LIBRARIES ju_walks)
ju_add_test(symbol_unloading SOURCES unloading_test.c LIBRARIES ju_elf_plugins)
