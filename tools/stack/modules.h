/* What the files and debug files of the target's modules hold: symbols, source positions, and rules
 * that have no search table. All is read on first use. */
#ifndef JU_TOOLS_STACK_MODULES_H
#define JU_TOOLS_STACK_MODULES_H

#include "tools/stack/place.h"
#include "tools/stack/target.h"

/* To make an empty one, set `target` and zero the rest. */
typedef struct module_set {
    stack_target *target;
    ju_map files; /* by each module's fingerprint */
} module_set;

/* Opens the file of the module at the address, which may be out of reach once the process has gone
 * on. False outside every module. */
bool modules_open(module_set *all, uint64_t address);

/* If the address is in a second mapping of a module's file, the same byte's address in the module.
 * Otherwise the address itself. V8 maps its built-in functions again, near its generated code. */
uint64_t modules_original_address(const module_set *all, uint64_t address);

/* Sets all that is known of `result`. False outside every module. */
bool modules_describe(module_set *all, uint64_t address, code_place *result);

bool modules_find_rules(module_set *all, uint64_t address, ju_fde *fde);

typedef enum known_variable { GDB_DESCRIPTOR, STDIO_STREAMS, KNOWN_VARIABLES } known_variable;

/* Replaces `addresses` with the uint64_t address of the variable in each module that defines it. */
void modules_list_variable(module_set *all, known_variable which, ju_writer *addresses);

void modules_free(module_set *all);

#endif
