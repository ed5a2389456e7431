/* Demangles with libiberty, where that is installed. */
#include "tools/stack/demangle.h"

#include "tools/stack/place.h"

const bool demangler_is_built_in = JU_HAS_LIBIBERTY;

#if JU_HAS_LIBIBERTY
#define HAVE_DECL_BASENAME 1 /* Otherwise libiberty.h declares it differently from libc. */
#include <libiberty/demangle.h>
#include <setjmp.h>

static char readable[LONGEST_NAME];
static size_t readable_size;
static jmp_buf too_long;

/* Back references let a short name expand exponentially, and the callback has no way to say stop.
 */
static void take_piece(const char *piece, size_t size, void *unused) {
    (void)unused;
    if (size > sizeof readable - readable_size)
        longjmp(too_long, 1);
    if (size)
        memcpy(readable + readable_size, piece, size);
    readable_size += size;
}

static bool run_demanglers(const char *name) {
    if (setjmp(too_long))
        return false;
    /* Rust comes first, because its older names are valid C++ names too. */
    readable_size = 0;
    if (rust_demangle_callback(name, DMGL_PARAMS, take_piece, NULL))
        return true;
    readable_size = 0;
    return cplus_demangle_v3_callback(name, DMGL_PARAMS | DMGL_ANSI, take_piece, NULL);
}

const char *demangle(const char *name, byte_pool *strings) {
    return name && *name == '_' && run_demanglers(name) && readable_size
               ? pool_keep(strings, readable, readable_size)
               : name;
}
#else
const char *demangle(const char *name, byte_pool *strings) {
    (void)strings;
    return name;
}
#endif
