/* libgcc's functions for registering and finding frames, answered from the core's table. Whatever
 * the core cannot take or does not know goes on to the real ones. */
#include "accel/real.h"

#include <stdlib.h>
#include <string.h>

JU_API void __register_frame(void *table);
JU_API void __register_frame_info(const void *table, ju_libgcc_object *object);
JU_API void __deregister_frame(void *table);
JU_API void *__deregister_frame_info(const void *table);
JU_API void *__deregister_frame_info_bases(const void *table);

/* The registration functions that take bases or arrays of tables are not defined here, so libgcc
 * keeps their tables. The deregistration functions below pass on any table that the core does not
 * have, and that covers these. */

static bool is_empty(const void *table) {
    uint32_t length = 0;
    if (table)
        memcpy(&length, table, sizeof length);
    return !length;
}

static bool core_takes(const void *table, ju_libgcc_object *object) {
    if (!ju_has_capability(JU_ACCELERATOR_TAKES_FRAMES))
        return false;
    ju_unwinder_calls real = {.add = JU_REAL_IN("libgcc_s", __register_frame, JU_IF_LOADED),
                              .add_with_object =
                                  JU_REAL_IN("libgcc_s", __register_frame_info, JU_IF_LOADED)};
    if (is_empty(table) || ju_accel_take(ju_pointer((uintptr_t)table), object, &real))
        return true;
    if (real.add)
        return false;
    /* libgcc is needed now, and must first be given any older tables that would hide this one. */
    real.add = JU_REAL(__register_frame);
    real.add_with_object = JU_REAL(__register_frame_info);
    return ju_accel_take(ju_pointer((uintptr_t)table), object, &real);
}

/* libgcc's __register_frame calls __register_frame_info through the dynamic linker, and so reaches
 * ours. This keeps a table that the core has just refused from being offered to it again. */
static _Thread_local const void *refused_table __attribute__((tls_model("initial-exec")));

void __register_frame(void *table) {
    if (core_takes(table, NULL))
        return;
    refused_table = table;
    JU_REAL(__register_frame)(table);
    refused_table = NULL;
}

void __register_frame_info(const void *table, ju_libgcc_object *object) {
    if (table == refused_table || !core_takes(table, object))
        JU_REAL(__register_frame_info)(table, object);
}

static bool core_drops(const void *table, ju_libgcc_object **object) {
    return ju_has_capability(JU_ACCELERATOR_TAKES_FRAMES) &&
           (is_empty(table) || ju_accel_drop(table, object));
}

/* libgcc's __register_frame allocates an object, and a caller of __deregister_frame_info may free
 * what it gets back. So a table that came without an object gets a new one here. */
static void *object_to_return(const void *table, ju_libgcc_object *object) {
    return object || is_empty(table) ? object : calloc(1, sizeof *object);
}

void __deregister_frame(void *table) {
    ju_libgcc_object *object = NULL;
    if (!core_drops(table, &object))
        JU_REAL(__deregister_frame)(table);
    else if (object)
        free(object);
}

void *__deregister_frame_info(const void *table) {
    ju_libgcc_object *object = NULL;
    return core_drops(table, &object) ? object_to_return(table, object)
                                      : JU_REAL(__deregister_frame_info)(table);
}

void *__deregister_frame_info_bases(const void *table) {
    ju_libgcc_object *object = NULL;
    return core_drops(table, &object) ? object_to_return(table, object)
                                      : JU_REAL(__deregister_frame_info_bases)(table);
}

static const void *ask_real_finder(void *pc, ju_fde_bases *bases) {
    ju_fde_finder *find = ju_real_finder(JU_IF_LOADED);
    return find ? find(pc, bases) : NULL;
}

static JU_NOINLINE const void *find_without_known_capability(void *pc, ju_fde_bases *bases) {
    return ju_has_capability(JU_ACCELERATOR_TAKES_FRAMES)
               ? ju_accel_find(pc, bases, ask_real_finder)
               : ju_real_finder(JU_OR_LOAD)(pc, bases);
}

JU_API const void *_Unwind_Find_FDE(void *pc, ju_fde_bases *bases) {
    return JU_LIKELY(JU_ACQUIRE(ju_known_capabilities)) ? ju_accel_find(pc, bases, ask_real_finder)
                                                        : find_without_known_capability(pc, bases);
}

JU_API void *_Unwind_FindEnclosingFunction(void *pc) {
    if (!ju_has_capability(JU_ACCELERATOR_TAKES_FRAMES))
        return JU_REAL(_Unwind_FindEnclosingFunction)(pc);
    ju_fde_bases bases;
    return ju_accel_find(ju_pointer((uintptr_t)pc - 1), &bases, ask_real_finder) ? bases.function
                                                                                 : NULL;
}
