#include "gdbjit/list.h"

#include "base/compiler.h"

enum { JIT_NOACTION, JIT_REGISTER_FN, JIT_UNREGISTER_FN };

/* Debuggers find these two by name. They are local, since another JIT may define them too. */
#define JU_UNIT_DEFINES_DEBUGGER_PAIR
static __attribute__((used)) ju_debug_descriptor __jit_debug_descriptor = {.version = 1};

/* The operand keeps a linker from folding it with another empty function. */
static __attribute__((used)) JU_NOINLINE void __jit_debug_register_code(void) {
    __asm__ volatile("" : : "r"(&__jit_debug_descriptor) : "memory");
}

/* The shared library also exports them, so that they survive stripping. Under a default version, or
 * under the library's first, linkers would bind another JIT's references to them, and that JIT
 * would edit our list without our lock. */
#ifdef JU_SHARED_CORE
#define EXPORTED_ALIAS(name) __attribute__((alias(#name), visibility("default")))
extern ju_debug_descriptor exported_descriptor EXPORTED_ALIAS(__jit_debug_descriptor);
void exported_register_code(void) EXPORTED_ALIAS(__jit_debug_register_code);
__asm__(".symver exported_descriptor, __jit_debug_descriptor@JITUNWIND_DEBUGGER");
__asm__(".symver exported_register_code, __jit_debug_register_code@JITUNWIND_DEBUGGER");
#endif

static ju_debug_list list_in_use = {&__jit_debug_descriptor, __jit_debug_register_code};

void ju_use_list(ju_debug_list list) {
    list_in_use = list.descriptor
                      ? list
                      : (ju_debug_list){&__jit_debug_descriptor, __jit_debug_register_code};
}

static void announce_entry(ju_debug_entry *entry, uint32_t action) {
    ju_debug_descriptor *descriptor = list_in_use.descriptor;
    descriptor->relevant = entry;
    descriptor->action = action;
    list_in_use.announce();
    descriptor->action = JIT_NOACTION;
    descriptor->relevant = NULL;
}

void ju_list_entry(ju_debug_entry *entry) {
    if (entry->is_listed)
        return;
    entry->is_listed = true;
    entry->previous = NULL;
    entry->next = list_in_use.descriptor->first;
    if (entry->next)
        entry->next->previous = entry;
    atomic_signal_fence(memory_order_release); /* a debugger can attach at any instruction */
    list_in_use.descriptor->first = entry;
    announce_entry(entry, JIT_REGISTER_FN);
}

void ju_list_for_good(ju_debug_entry *entry) {
    ju_debug_list chosen = list_in_use;
    ju_use_list((ju_debug_list){0});
    ju_list_entry(entry);
    list_in_use = chosen;
}

void ju_unlist_entry(ju_debug_entry *entry) {
    if (!entry->is_listed)
        return;
    entry->is_listed = false;
    *(entry->previous ? &entry->previous->next : &list_in_use.descriptor->first) = entry->next;
    if (entry->next)
        entry->next->previous = entry->previous;
    announce_entry(entry, JIT_UNREGISTER_FN);
}
