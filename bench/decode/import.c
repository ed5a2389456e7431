/* Importing one .eh_frame with the population's functions (harness/population.h).
 *
 *     clauses=1  each has an LSDA with three call sites */
#include "bench/harness/population.h"

#include <jitunwind/import.h>

static const uint8_t lsda[] = {0xff, 0xff, 1, 12, 0, 1, 3, 0, 1, 1, 0, 0, 2, 1, 3, 0};

static ju_section eh_frame;
static size_t count;

static double import_all(size_t rounds) {
    double time = 0;
    while (rounds--) {
        ju_handle handle = 0;
        double start = bench_cpu_time();
        BENCH_OK(ju_register_eh_frame(
            &eh_frame, &(ju_import_options){.lsda_format = JU_LSDA_ITANIUM}, &handle));
        time += bench_cpu_since(start);
        BENCH_OK(ju_deregister(handle));
    }
    return time;
}

static double time_import(void) {
    return bench_time_parts(import_all) / (double)count;
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    bench_check_route();
    bench_population population = bench_populate();
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_encoder *encoder = ju_encoder_new();
    bool has_lsda = bench_number("clauses", 0);
    for (; count < population.count; count++) {
        const bench_function *function = &population.functions[count];
        bench_describe(builder, function);
        if (has_lsda)
            ju_set_personality(builder, (uintptr_t)time_import, (uintptr_t)lsda);
        BENCH_OK(ju_encode(encoder, builder, function->start, function->size));
    }
    eh_frame = ju_encoder_section(encoder);
    return bench_serve((const bench_measure[]){{"import", time_import}, {0}});
}
