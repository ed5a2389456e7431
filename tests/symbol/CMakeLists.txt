ju_add_test(symbol_names SOURCES symbol_test.c LIBRARIES ju_walks)
