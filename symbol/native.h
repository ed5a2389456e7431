/* Names for native pcs, which may be in a module that another thread is unloading. */
#ifndef JU_SYMBOL_NATIVE_H
#define JU_SYMBOL_NATIVE_H

#include "jitunwind/symbol.h"

/* Fills in what is known of `pc`, whose instruction is at `address`. `size` is not 0. False if no
 * module is there. It is lock-free and signal-safe, and keeps errno. */
bool ju_name_native_code(uintptr_t pc, uintptr_t address, ju_symbol *symbol, char *name,
                         size_t size);

/* Unmaps the indexes that naming has built. No other thread may be naming. */
void ju_forget_native_names(void);

#endif
