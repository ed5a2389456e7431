/* A module that is linked with -static-libgcc, and lets resources_test.c ask its own copy. */
#include "tests/register/system_fde.h"

__attribute__((visibility("default"))) ju_fde_finder *const private_finder = _Unwind_Find_FDE;
