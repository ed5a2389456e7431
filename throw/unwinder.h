/* The unwinders that can call our personality routines. A process may hold several, and each one's
 * contexts can be read only by its own accessors. So a routine finds out which one has called it
 * from its own return address. */
#ifndef JU_THROW_UNWINDER_H
#define JU_THROW_UNWINDER_H

#include "base/compiler.h"

#include <stdbool.h>
#include <unwind.h>

typedef struct ju_unwinder_abi {
    uintptr_t (*get_cfa)(struct _Unwind_Context *context);
    uintptr_t (*get_ip_info)(struct _Unwind_Context *context, int *is_exact);
    uintptr_t (*get_register)(struct _Unwind_Context *context, int reg);
    void (*set_register)(struct _Unwind_Context *context, int reg, uintptr_t value);
    void (*set_ip)(struct _Unwind_Context *context, uintptr_t ip);
    void (*resume)(struct _Unwind_Exception *native);
    _Unwind_Reason_Code (*forced_unwind)(struct _Unwind_Exception *native, _Unwind_Stop_Fn stop,
                                         void *argument);
    _Unwind_Reason_Code (*backtrace)(_Unwind_Trace_Fn visit, void *argument);
} ju_unwinder_abi;

/* The default is the unwinder that ordinary code in this process is bound to. */
enum { JU_MAX_UNWINDERS = 63, JU_DEFAULT_UNWINDER = JU_MAX_UNWINDERS };

/* The next three functions need the library's lock. An unwinder is identified by the module that
 * holds its accessors, and stays listed until it has been unlisted as often as listed. A default
 * need be set only if the library was not bound to an unwinder when it was loaded. */
void ju_list_unwinder(const ju_unwinder_abi *abi);
void ju_unlist_unwinder(const ju_unwinder_abi *abi);
void ju_offer_default_unwinder(const ju_unwinder_abi *abi);

/* The number of the unwinder whose code holds the address, or JU_DEFAULT_UNWINDER. */
unsigned ju_unwinder_at(const void *return_address);

/* NULL only for the default of a process that has no unwinder. */
const ju_unwinder_abi *ju_abi_of_unwinder(unsigned number);

static inline _Unwind_Reason_Code ju_end_priming_walk(struct _Unwind_Context *context,
                                                      void *unused) {
    (void)context;
    (void)unused;
    return _URC_END_OF_STACK;
}

/* libgcc up to 12 learns the sizes of registers during its first walk. Until then its accessors
 * abort, as they would if another copy of libgcc called a personality that is bound to them. */
static inline void ju_prime_unwinder(__typeof__(_Unwind_Backtrace) *backtrace) {
    backtrace(ju_end_priming_walk, NULL);
}

/* Where the accelerator's code is, and its function that passes the rest of phase two on to the
 * real unwinder. They are set before it first unwinds. */
typedef struct ju_accelerator_link {
    atomic_uintptr_t start;
    atomic_uintptr_t end;
    atomic_uintptr_t pass_on;
} ju_accelerator_link;

extern JU_HIDDEN ju_accelerator_link ju_linked_accelerator;

#endif
