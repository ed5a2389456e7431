/* Implements population.h. */
#include "bench/harness/population.h"

#include <elf.h>
#include <fcntl.h>
#include <link.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <unistd.h>
#include <unwind.h>

enum { ALIGNMENT = 16, MAPPING_SIZE = 64 << 10, SMALLEST_WITH_FRAME = 40 };

static gen_random seed = {1};

static double uniform(void) {
    return ((double)(gen_random_next(&seed) >> 11) + 1) * 0x1p-53;
}

static uint32_t log_normal(double median) {
    double normal = sqrt(-2 * log(uniform())) * cos(2 * M_PI * uniform());
    return 4 + (uint32_t)(median * exp(normal));
}

static uint64_t align_up(uint64_t value, uint64_t alignment) {
    return (value + alignment - 1) & -alignment;
}

static uint32_t typical_size(void) {
    return log_normal(200);
}

static uint32_t padded_size(void) {
    return (uint32_t)align_up(typical_size(), ALIGNMENT);
}

static uint32_t stub_size(void) {
    return 5 + (uint32_t)(gen_random_next(&seed) % 12);
}

static uint32_t huge_size(void) {
    return log_normal(256 << 10);
}

static const ElfW(Sym) * read_symbols(const char *path, size_t *count) {
    int file = open(path, O_RDONLY);
    BENCH_CHECK(file >= 0);
    const char *image = mmap(NULL, lseek(file, 0, SEEK_END), PROT_READ, MAP_PRIVATE, file, 0);
    BENCH_CHECK(image != MAP_FAILED);
    close(file);
    const ElfW(Ehdr) *header = (const void *)image;
    const ElfW(Shdr) *section = (const void *)(image + header->e_shoff);
    while (section->sh_type != SHT_DYNSYM)
        section++;
    *count = section->sh_size / sizeof(ElfW(Sym));
    return (const void *)(image + section->sh_offset);
}

static uint32_t real_size(void) {
    static const ElfW(Sym) * symbols;
    static size_t count;
    if (!symbols)
        symbols = read_symbols(BENCH_REAL_LIBRARY, &count);
    for (;;) {
        const ElfW(Sym) *symbol = &symbols[gen_random_next(&seed) % count];
        if (ELF64_ST_TYPE(symbol->st_info) == STT_FUNC && symbol->st_size)
            return (uint32_t)symbol->st_size;
    }
}

typedef struct input {
    const char *name;
    uint32_t (*next_size)(void);
    unsigned alignment;
    bool scattered;
} input;

static const input *chosen_input(void) {
    static const input inputs[] = {
        {"lognormal", typical_size, ALIGNMENT, false},
        {"touching", padded_size, ALIGNMENT, false},
        {"stubs", stub_size, 1, false},
        {"huge", huge_size, ALIGNMENT, false},
        {"real", real_size, ALIGNMENT, false},
        {"scattered", typical_size, ALIGNMENT, true},
    };
    const char *name = bench_option("input", "lognormal");
    for (size_t i = 0; i < sizeof inputs / sizeof *inputs; i++)
        if (strcmp(inputs[i].name, name) == 0)
            return &inputs[i];
    bench_fail("no input is called %s", name);
}

/* Gives each function its offset in the code, and returns where the last one ends. */
static uint64_t lay_out(bench_function *functions, size_t count) {
    const input *kind = chosen_input();
    size_t shapes = bench_number("shapes", 16);
    uint64_t widest_gap = (UINT64_C(1) << 41) / (count / 150 + 1);
    uint64_t end = 0, mapping = 0;
    for (size_t i = 0; i < count; i++) {
        if (kind->scattered && end - mapping > MAPPING_SIZE)
            end = mapping = align_up(end + gen_random_next(&seed) % widest_gap, 4096);
        functions[i].start = align_up(end, kind->alignment);
        functions[i].size = kind->next_size();
        functions[i].shape = (uint32_t)(gen_random_next(&seed) % shapes);
        end = functions[i].start + functions[i].size;
    }
    return end;
}

uint32_t *bench_shuffled(size_t count) {
    gen_random state = {2};
    uint32_t *order = bench_allocate(count, sizeof *order);
    for (size_t i = 0; i < count; i++) {
        size_t other = gen_random_next(&state) % (i + 1);
        order[i] = order[other];
        order[other] = (uint32_t)i;
    }
    return order;
}

void bench_describe(ju_builder *builder, const bench_function *function) {
    static const ju_reg saved[] = {JU_X64_RBX, JU_X64_R12, JU_X64_R13};
    if (function->size < SMALLEST_WITH_FRAME)
        return;
    size_t pushes = function->shape % 4, at = 0;
    bool has_frame_pointer = function->shape / 4 % 2;
    int64_t locals = 16 + 16 * (int64_t)(function->shape / 8);

    ju_emit_push(builder, at += 1, JU_X64_RBP);
    if (has_frame_pointer)
        ju_emit_set_frame_pointer(builder, at += 3, JU_X64_RBP, 0);
    for (size_t i = 0; i < pushes; i++)
        ju_emit_push(builder, at += 2, saved[i]);
    ju_emit_adjust_stack(builder, at + 4, -locals);

    at = function->size - 2 * pushes - 2;
    ju_emit_adjust_stack(builder, at, locals);
    while (pushes--)
        ju_emit_pop(builder, at += 2, saved[pushes]);
    if (has_frame_pointer)
        ju_emit_leave_frame_pointer(builder, at + 1, 0);
    ju_emit_pop(builder, at + 1, JU_X64_RBP);
}

/* Tables are packed, which is the best that a JIT can do for libgcc. */
static void *keep_table(ju_encoder *encoder) {
    enum { CHUNK_SIZE = 64 << 10 };
    static char *next;
    static size_t left;
    ju_section table = ju_encoder_section(encoder);
    size_t size = align_up(table.size, sizeof(void *));
    if (!next || size > left) {
        left = CHUNK_SIZE + size;
        next = bench_allocate(left, 1);
    }
    left -= size;
    next += size;
    memcpy(next - size, table.bytes, table.size);
    ju_encoder_free(encoder);
    return next - size;
}

void bench_add_code(ju_builder *builder, const void *code, size_t size) {
    if (!bench_option_is("with", "bare")) {
        BENCH_OK(ju_register(builder, NULL, code, size, NULL));
        return;
    }
    ju_encoder *encoder = ju_encoder_new();
    BENCH_OK(ju_encode(encoder, builder, (uintptr_t)code, size));
    __register_frame(keep_table(encoder));
}

static ju_builder *described(const bench_function *function) {
    static ju_builder *builder;
    if (!builder)
        builder = ju_builder_new(JU_ARCH_HOST);
    bench_describe(builder, function);
    return builder;
}

static bench_population finish(bench_function *functions, size_t count, size_t span) {
    bench_population made = {.count = count,
                             .functions = functions,
                             .span = span,
                             .bare = bench_option_is("with", "bare")};
    if (!made.bare) {
        made.handles = bench_allocate(count, sizeof *made.handles);
        return made;
    }
    made.tables = bench_allocate(count, sizeof *made.tables);
    size_t per_table = bench_number("table", 1);
    for (size_t first = 0; first < count; first += per_table) {
        ju_encoder *encoder = ju_encoder_new();
        for (size_t i = first; i < first + per_table && i < count; i++)
            BENCH_OK(ju_encode(encoder, described(&functions[i]), functions[i].start,
                               functions[i].size));
        made.tables[first] = keep_table(encoder);
    }
    return made;
}

bench_population bench_populate(void) {
    if (ju_host_arch() != JU_ARCH_X86_64)
        bench_unavailable("the benchmarks describe x86-64 code");
    size_t count = bench_number("size", 1000);
    bench_function *ascending = bench_allocate(count, sizeof *ascending);
    size_t span = align_up(lay_out(ascending, count) + 1, MAPPING_SIZE);

    /* Among the process's other mappings, where a JIT's code is. */
    void *code = mmap(NULL, 2 * span + MAPPING_SIZE, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
    BENCH_CHECK(code != MAP_FAILED);

    bench_function *functions = bench_allocate(count, sizeof *functions);
    uint32_t *order = bench_option_is("order", "shuffled") ? bench_shuffled(count) : NULL;
    bool descending = bench_option_is("order", "descending");
    for (size_t i = 0; i < count; i++) {
        functions[i] = ascending[order ? order[i] : descending ? count - 1 - i : i];
        functions[i].start += (uintptr_t)code;
    }
    free(order);
    free(ascending);
    bench_population made = finish(functions, count, span);
    made.above = (uint8_t *)code + 2 * span;
    return made;
}

static bench_function *copy_functions(const bench_population *original) {
    bench_function *copy = bench_allocate(original->count, sizeof *copy);
    return memcpy(copy, original->functions, original->count * sizeof *copy);
}

bench_population bench_shifted(const bench_population *original) {
    bench_function *functions = copy_functions(original);
    for (size_t i = 0; i < original->count; i++)
        functions[i].start += original->span;
    return finish(functions, original->count, 0);
}

bench_population bench_resplit(const bench_population *original) {
    bench_function *functions = copy_functions(original);
    for (size_t i = 0; i + 1 < original->count; i += 2) {
        const bench_function *low = &original->functions[i], *high = low + 1;
        functions[i].size = high->size;
        functions[i + 1].size = low->size;
        functions[i + 1].start = high->start + high->size - low->size;
    }
    return finish(functions, original->count, original->span);
}

void bench_add(const bench_population *population, size_t index) {
    const bench_function *function = &population->functions[index];
    if (!population->bare)
        BENCH_OK(ju_register(described(function), NULL, (void *)function->start, function->size,
                             &population->handles[index]));
    else if (population->tables[index])
        __register_frame(population->tables[index]);
}

void bench_remove(const bench_population *population, size_t index) {
    if (!population->bare)
        BENCH_OK(ju_deregister(population->handles[index]));
    else if (population->tables[index])
        __deregister_frame(population->tables[index]);
}

void bench_add_all(const bench_population *population) {
    for (size_t i = 0; i < population->count; i++)
        bench_add(population, i);
    bench_check_route();
}

static const bench_population *moving;

/* Each function goes up by the span, and when all have gone, down again. */
static void move_next(size_t rounds) {
    static _Alignas(128) size_t moves[16]; /* A cache line of its own. */
    for (; rounds--; ++*moves) {
        size_t index = *moves % moving->count,
               distance = *moves / moving->count % 2 ? 0 : moving->span;
        BENCH_OK(
            ju_move(moving->handles[index], (void *)(moving->functions[index].start + distance)));
    }
}

double bench_time_beside_moves(void (*run)(size_t rounds), const bench_population *population) {
    moving = population;
    bench_detail("alone", bench_time_beside(run, NULL));
    return bench_time_beside(run, move_next);
}

void bench_check_route(void) {
    const char *preloaded = getenv("LD_PRELOAD");
    if (preloaded && strstr(preloaded, "jitunwind-accel"))
        BENCH_CHECK(ju_routes() & JU_ROUTE_ACCELERATOR);
}
