/* Names pcs of one library with ju_symbolize, ju_symbolize_many or libbacktrace's
 * backtrace_syminfo, which only points to a name where we copy it. */
#include "bench/harness/worker.h"

#include <jitunwind/symbol.h>

#include <backtrace.h>
#include <dlfcn.h>
#include <link.h>

static uintptr_t *pcs;
static size_t count;
static struct backtrace_state *state;
static uintptr_t (*start_of)(uintptr_t pc);

static uintptr_t our_start(uintptr_t pc) {
    char name[256];
    ju_symbol symbol;
    ju_symbolize(ju_exact_pc((void *)pc), &symbol, name, sizeof name);
    return *name ? pc - symbol.offset : 0;
}

static void take_symbol(void *start, uintptr_t pc, const char *name, uintptr_t value,
                        uintptr_t size) {
    (void)pc;
    (void)size;
    *(uintptr_t *)start = name ? value : 0;
}

/* It reports each module that has no debug information. */
static void ignore_error(void *context, const char *message, int error) {
    (void)context;
    (void)message;
    (void)error;
}

static uintptr_t libbacktrace_start(uintptr_t pc) {
    uintptr_t start = 0;
    backtrace_syminfo(state, pc, take_symbol, ignore_error, &start);
    return start;
}

static void name_in_batches(void) {
    enum { BATCH = 250 };
    static ju_pc batch[BATCH];
    static ju_symbol symbols[BATCH];
    static char names[BATCH][80];
    for (size_t done = 0; done < count; done += BATCH) {
        size_t size = count - done < BATCH ? count - done : BATCH;
        for (size_t i = 0; i < size; i++)
            batch[i] = ju_exact_pc((void *)pcs[done + i]);
        BENCH_OK(ju_symbolize_many(batch, size, symbols, names[0], sizeof *names));
        for (size_t i = 0; i < size; i++)
            BENCH_CHECK(symbols[i].offset == 1);
    }
}

static void name_one_by_one(void) {
    for (size_t i = 0; i < count; i++)
        BENCH_CHECK(start_of(pcs[i]) == pcs[i] - 1);
}

static void name_all(size_t rounds) {
    void (*name)(void) = bench_option_is("with", "many") ? name_in_batches : name_one_by_one;
    while (rounds--)
        name();
}

static double time_name(void) {
    return bench_time(name_all) / (double)count;
}

static double time_first(void) {
    double start = bench_cpu_time();
    name_all(1);
    return bench_cpu_since(start) / (double)count;
}

/* Linkers put the dynamic symbols right before their names. */
static void pick_pcs(const struct link_map *library) {
    const ElfW(Sym) *symbols = NULL;
    const ElfW(Sym) *end = NULL;
    for (const ElfW(Dyn) *entry = library->l_ld; entry->d_tag != DT_NULL; entry++) {
        symbols = entry->d_tag == DT_SYMTAB ? (void *)entry->d_un.d_ptr : symbols;
        end = entry->d_tag == DT_STRTAB ? (void *)entry->d_un.d_ptr : end;
    }
    BENCH_CHECK(symbols && symbols < end);
    gen_random random = {1};
    for (size_t i = 0; i < count;) {
        const ElfW(Sym) *symbol = &symbols[gen_random_below(&random, (size_t)(end - symbols))];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_shndx && symbol->st_size > 1)
            pcs[i++] = library->l_addr + symbol->st_value + 1;
    }
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    count = bench_number("size", 10000);
    pcs = bench_allocate(count, sizeof *pcs);
    void *handle = dlopen(bench_option("library", "libc.so.6"), RTLD_NOW);
    const struct link_map *library;
    if (!handle || dlinfo(handle, RTLD_DI_LINKMAP, (void *)&library))
        bench_unavailable("the library cannot be loaded");
    pick_pcs(library);
    state = backtrace_create_state(NULL, 0, ignore_error, NULL);
    start_of = bench_option_is("with", "libbacktrace") ? libbacktrace_start : our_start;
    return bench_serve((const bench_measure[]){{"name", time_name}, {"first", time_first}, {0}});
}
