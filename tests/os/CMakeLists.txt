ju_add_test(os_stack INTERNAL SOURCES stack_test.c)
ju_add_test(os_main_stack INTERNAL SOURCES main_stack_test.c ../unwind/walks.c)
