/* Mono's jit-info table, holding the same ranges as everyone else's.
 *
 * Its public API adds a method only by compiling one, which would give it other sizes and take
 * minutes. The static library lets us call what its JIT calls. */
#include "bench/lookup/finder.h"

#include <mono/jit/jit.h>
#include <mono/metadata/class.h>
#include <string.h>

int mono_jit_info_size(int flags, int clauses, int holes);
void mono_jit_info_init(MonoJitInfo *info, MonoMethod *method, void *code, int size, int flags,
                        int clauses, int holes);
void mono_jit_info_table_add(MonoDomain *domain, MonoJitInfo *info);

static MonoDomain *domain;

/* Mono reads this field directly, so it is not charged for a call to the accessor. */
static uintptr_t code_start(const MonoJitInfo *info) {
    uintptr_t start;
    memcpy(&start, (const char *)info + 2 * sizeof(void *), sizeof start);
    return start;
}

static void load(const bench_population *population) {
    domain = mono_jit_init("bench");
    MonoMethod *method = mono_class_get_method_from_name(mono_get_object_class(), "ToString", 0);
    size_t info_size = (size_t)mono_jit_info_size(0, 0, 0);
    char *infos = bench_allocate(population->count, info_size);
    for (size_t i = 0; i < population->count; i++) {
        const bench_function *function = &population->functions[i];
        MonoJitInfo *info = (MonoJitInfo *)(infos + i * info_size);
        mono_jit_info_init(info, method, (void *)function->start, (int)function->size, 0, 0, 0);
        mono_jit_info_table_add(domain, info);
    }
}

static inline uintptr_t find(uintptr_t pc) {
    const MonoJitInfo *info = mono_jit_info_table_find(domain, (void *)pc);
    return info ? code_start(info) : 0;
}

BENCH_FINDER(by_mono, load, find);

const bench_finder *bench_chosen_finder(void) {
    return &by_mono;
}
