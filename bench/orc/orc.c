/* The life of an ORC JIT with many one-function modules.
 *
 * Options: size; with=adapter or with=plugin, or else a default LLJIT. The JIT compiles one module,
 * and the rest are copies of that object under other names: compiling is the same work for every
 * contender, and would be nine tenths of the run. Figures are for one module, or one throw. */
#include "bench/harness/worker.h"
#include "tests/adapters/cxx.h"
#include "tests/adapters/jitlink.h"

#include <stdio.h>
#include <string.h>
#include <sys/resource.h>

#define FIRST_NAME "f0000000"

static size_t count;
static caller **functions;
static LLVMMemoryBufferRef first_object;

static LLVMMemoryBufferRef copy_of(LLVMMemoryBufferRef object) {
    return LLVMCreateMemoryBufferWithMemoryRangeCopy(LLVMGetBufferStart(object),
                                                     LLVMGetBufferSize(object), "copy");
}

static LLVMErrorRef keep_first(void *unused, LLVMMemoryBufferRef *object) {
    (void)unused;
    if (!first_object)
        first_object = copy_of(*object);
    return NULL;
}

static LLVMOrcLLJITRef new_jit(void) {
    if (bench_option_is("with", "adapter"))
        return lljit_new_adapted(NULL, &(ju_orc_options){.object_transform = keep_first});
    LLVMOrcLLJITRef jit =
        bench_option_is("with", "plugin") ? jitlink_new(JITLINK_DEFAULT) : lljit_new_plain(NULL);
    LLVMOrcObjectTransformLayerSetTransform(LLVMOrcLLJITGetObjTransformLayer(jit), keep_first,
                                            NULL);
    return jit;
}

static caller *link_copy(LLVMOrcLLJITRef jit, size_t number) {
    char name[32];
    snprintf(name, sizeof name, "f%07zu", number);
    LLVMMemoryBufferRef object = copy_of(first_object);
    char *symbol = memmem(LLVMGetBufferStart(object), LLVMGetBufferSize(object), FIRST_NAME,
                          sizeof FIRST_NAME);
    BENCH_CHECK(symbol);
    memcpy(symbol, name, sizeof FIRST_NAME);
    lljit_check(LLVMOrcLLJITAddObjectFile(jit, LLVMOrcLLJITGetMainJITDylib(jit), object));
    return lljit_lookup(jit, name);
}

static void throw_through_any(size_t rounds) {
    static size_t next;
    while (rounds--) {
        next = (next + 7919) % count;
        BENCH_CHECK(call_and_catch(functions[next], throw_int, 1) == CAUGHT_IN_CXX + 1);
    }
}

static uintptr_t call_natively(callback *next, uintptr_t argument) {
    return next(argument) + 1;
}

static double peak_resident_bytes(void) {
    struct rusage usage;
    getrusage(RUSAGE_SELF, &usage);
    return (double)usage.ru_maxrss * 1024;
}

static double live_once(void) {
    LLVMOrcLLJITRef jit = new_jit();
    lljit_add(jit, IR_CALLER("", FIRST_NAME, ""));
    functions[0] = lljit_lookup(jit, FIRST_NAME);
    call_and_catch(call_natively, throw_int, 1); /* a process's first throw binds symbols */

    double resident = peak_resident_bytes(), start = bench_cpu_time();
    for (size_t i = 1; i < count; i++)
        functions[i] = link_copy(jit, i);
    double linking = bench_cpu_since(start);

    start = bench_cpu_time();
    throw_through_any(1);
    bench_detail("first", bench_cpu_since(start));
    bench_detail("later", bench_time(throw_through_any));
    bench_detail("bytes", (peak_resident_bytes() - resident) / (double)count);

    start = bench_cpu_time();
    lljit_check(LLVMOrcDisposeLLJIT(jit));
    bench_detail("teardown", bench_cpu_since(start) / (double)count);
    return linking / (double)count;
}

int main(int argc, char **argv) {
    bench_start(argc, argv);
    count = bench_number("size", 10000);
    functions = (caller **)bench_allocate(count, sizeof *functions);
    lljit_start_llvm();
    return bench_serve((const bench_measure[]){{"life", live_once}, {0}});
}
