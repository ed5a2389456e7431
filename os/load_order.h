/* The order in which the dynamic loader has loaded modules. */
#ifndef JU_OS_LOAD_ORDER_H
#define JU_OS_LOAD_ORDER_H

#include <stdbool.h>

/* Whether `address` is in a module that was loaded after the one that holds this library. It
 * allocates nothing, but takes the loader's lock, so callers must not hold the library's. */
bool ju_is_in_later_module(const void *address);

#endif
