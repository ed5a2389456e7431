ju_add_test(base_lock INTERNAL SOURCES lock_test.c)
ju_add_test(base_pool INTERNAL SOURCES pool_test.c)
