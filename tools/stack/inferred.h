/* Unwind rules inferred from the machine code of another JIT's function, whose bounds it has
 * published. Mono, for one, keeps no frame pointer in most methods. */
#ifndef JU_TOOLS_STACK_INFERRED_H
#define JU_TOOLS_STACK_INFERRED_H

#include "jitunwind/remote.h"
#include "tools/stack/place.h"

/* Zero is a valid empty one. */
typedef struct inferred_rules {
    ju_map tables; /* by a hash of the code and its address */
    ju_writer code;
} inferred_rules;

/* False if the code is refused, or jitunwind-infer is not built. The FDE is good until the next
 * call. */
bool inferred_rules_find(inferred_rules *rules, ju_remote *remote, const code_place *function,
                         uint64_t address, ju_fde *fde);

void inferred_rules_free(inferred_rules *rules);

#endif
