ju_add_test(os_stack INTERNAL SOURCES stack_test.c)
