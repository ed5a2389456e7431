/* Readable C++ and Rust names. */
#ifndef JU_TOOLS_STACK_DEMANGLE_H
#define JU_TOOLS_STACK_DEMANGLE_H

#include "tools/stack/pool.h"

extern const bool demangler_is_built_in;

/* A string in the pool, or `name` itself if that is NULL or not mangled. */
const char *demangle(const char *name, byte_pool *strings);

#endif
