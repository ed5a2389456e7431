// A call down through distinct frames, a throw of a ready-made object, and its catch.
//
//     by=        dispatch: generated code throws and catches, with ju_throw or, with=bare, with
//                _Unwind_RaiseException; cxx: C++ throws and catches
//     frames=    jit, plain (generated, and as small as the native ones) or native: the kind of
//                those in between
//     depth=N    frames between the catch and the throw
//     finally=   called or pad: each frame has a finally, or a destructor
//     trace=1    ju_throw records the frames
//
// The functions of harness/population.h are registered besides.
#include "bench/harness/population.h"
#include "tests/support/gen.h"

#include <cstddef>
#include <jitunwind/throw.h>
#include <sys/mman.h>
#include <unwind.h>

namespace {

constexpr size_t deepest = 32;

// What one thread throws. Every frame gets its address.
struct alignas(128) attempt {
    size_t finallys;
    ju_trace trace;
    _Unwind_Exception exception;
    ju_trace_frame frames[deepest + 1];
};

using frame_function = uintptr_t (*)(attempt *);

attempt attempts[2];
frame_function entry;
size_t depth;
bool bare, has_finally, traced;
const char error_type = 0;

// ---- Native frames ----

struct cxx_error {
    attempt *thrower;
};

[[noreturn]] uintptr_t throw_cxx(attempt *state) {
    throw cxx_error{state};
}

struct count_on_exit {
    attempt *state;
    ~count_on_exit() {
        state->finallys++;
    }
};

// Volatile, so that the compiler keeps every frame.
volatile frame_function native_frames[deepest + 1] = {throw_cxx};

template <size_t N> uintptr_t native_frame(attempt *state) {
    return native_frames[N - 1](state) + 1;
}

template <size_t N> uintptr_t native_frame_with_destructor(attempt *state) {
    count_on_exit guard{state};
    return native_frames[N - 1](state) + 1;
}

template <size_t N> void link_native_frames() {
    native_frames[N] = has_finally ? native_frame_with_destructor<N> : native_frame<N>;
    if constexpr (N > 1)
        link_native_frames<N - 1>();
}

frame_function under_cxx_catch;

uintptr_t catch_cxx(attempt *state) {
    try {
        under_cxx_catch(state);
    } catch (const cxx_error &error) {
        return reinterpret_cast<uintptr_t>(error.thrower);
    }
    return 0;
}

// ---- libgcc's side: the least that a personality routine can do ----

struct landing_pad {
    uintptr_t call; // the offset of the return address
    uintptr_t pad;
    bool catches;
};

_Unwind_Reason_Code personality(int, _Unwind_Action actions, _Unwind_Exception_Class,
                                _Unwind_Exception *exception, _Unwind_Context *context) {
    const auto *site = static_cast<const landing_pad *>(_Unwind_GetLanguageSpecificData(context));
    uintptr_t start = _Unwind_GetRegionStart(context);
    if (_Unwind_GetIP(context) != start + site->call)
        return _URC_CONTINUE_UNWIND;
    if (actions & _UA_SEARCH_PHASE)
        return site->catches ? _URC_HANDLER_FOUND : _URC_CONTINUE_UNWIND;
    _Unwind_SetGR(context, __builtin_eh_return_data_regno(0),
                  reinterpret_cast<uintptr_t>(exception));
    _Unwind_SetIP(context, start + site->pad);
    return _URC_INSTALL_CONTEXT;
}

void set_bare_pad(gen *g, landing_pad site) {
    static landing_pad sites[deepest + 1], *next = sites;
    *next = site;
    ju_set_personality(g->builder, reinterpret_cast<uintptr_t>(personality),
                       reinterpret_cast<uintptr_t>(next++));
}

// ---- Generated frames ----

ju_runtime runtime;
gen_arena arena;
enum { scratch_slot = 0, pad_slot = 1 };

// libgcc 12 scans down from the highest address, so this is its best case. Left to mmap, the frames
// would be above the others in one process and below them in the next.
void place_arena_above(const bench_population &population) {
    arena = {population.above, 1 << 16, 0, 16};
    BENCH_CHECK(mprotect(arena.start, arena.size, PROT_READ | PROT_WRITE | PROT_EXEC) == 0);
}

void write_throw(gen *g) {
    gen_operand part = gen_slot(scratch_slot);
    gen_add(g, part, gen_argument(0),
            bare ? offsetof(attempt, exception) : offsetof(attempt, trace));
    if (bare)
        gen_call1(g, gen_pointer(_Unwind_RaiseException), part);
    else
        gen_call3(g, gen_pointer(ju_throw), gen_pointer(&runtime), gen_argument(0),
                  traced ? part : gen_const(0));
}

void write_count(gen *g, gen_operand state) {
    gen_load(g, gen_slot(scratch_slot), state);
    gen_add(g, gen_slot(scratch_slot), gen_slot(scratch_slot), 1);
    gen_store(g, state, gen_slot(scratch_slot));
}

void write_finally(gen *g, size_t start, size_t end) {
    if (!bare && bench_option_is("finally", "called")) {
        size_t handler = gen_funclet(g, gen_frame{sizeof(void *), false, 0, 0, GEN_UNSIGNED});
        write_count(g, gen_parent_slot(GEN_SLOT_ARGUMENT));
        gen_return(g, gen_const(0));
        ju_add_finally(g->builder, start, end, handler, g->size);
        return;
    }
    size_t handler = gen_handler_entry(g);
    write_count(g, gen_argument(0));
    if (bare) {
        gen_call1(g, gen_pointer(_Unwind_Resume), gen_caught());
        set_bare_pad(g, {end, handler, false});
    } else {
        gen_end_pad(g, pad_slot);
        gen_add_pad(g, JU_CLAUSE_FINALLY, start, end, handler, g->size, pad_slot);
    }
    gen_return(g, gen_const(0));
}

void write_catch(gen *g, size_t start, size_t end) {
    size_t handler = gen_handler_entry(g);
    gen_add(g, gen_slot(scratch_slot), gen_caught(),
            bare ? -static_cast<int32_t>(offsetof(attempt, exception)) : 0);
    gen_return(g, gen_slot(scratch_slot));
    if (bare)
        set_bare_pad(g, {end, handler, true});
    else
        ju_add_catch(g->builder, start, end, handler, &error_type);
}

// A frame that calls `callee`, or throws if there is none.
frame_function generate(frame_function callee, void (*write_handler)(gen *, size_t, size_t)) {
    static gen *g = gen_new(JU_ARCH_HOST);
    static gen_random seed = {6};
    ju_set_runtime(g->builder, &runtime);
    size_t slots = (pad_slot + GEN_PAD_SLOTS) * sizeof(void *);
    gen_prologue(g, bench_option_is("frames", "plain") ? gen_frame{slots, false, 0, 0, GEN_UNSIGNED}
                                                       : gen_random_frame(&seed, slots));
    size_t start = g->size;
    if (callee)
        gen_call1(g, gen_pointer(callee), gen_argument(0));
    else
        write_throw(g);
    size_t end = g->size;
    (write_handler ? gen_return_early : gen_return)(g, gen_const(0));
    if (write_handler)
        write_handler(g, start, end);
    gen_function function = gen_place(g, &arena);
    bench_add_code(g->builder, function.code, function.size);
    return reinterpret_cast<frame_function>(function.code);
}

frame_function generate_chain(frame_function innermost) {
    for (size_t i = 0; i < depth; i++)
        innermost = generate(innermost, has_finally ? write_finally : nullptr);
    return innermost;
}

frame_function build_stack() {
    bool native = bench_option_is("frames", "native");
    link_native_frames<deepest>();
    if (!bench_option_is("by", "cxx")) {
        if (native)
            native_frames[0] = generate(nullptr, nullptr);
        return generate(native ? native_frames[depth] : generate_chain(nullptr), write_catch);
    }
    under_cxx_catch = native ? native_frames[depth] : generate_chain(throw_cxx);
    return catch_cxx;
}

// ---- Measuring ----

template <size_t Thread> void throw_rounds(size_t rounds) {
    attempt *state = &attempts[Thread];
    state->finallys = 0;
    state->trace = {state->frames, deepest + 1, 0, false, {}};
    for (size_t i = 0; i < rounds; i++)
        BENCH_CHECK(entry(state) == reinterpret_cast<uintptr_t>(state));
    BENCH_CHECK(state->finallys == (has_finally ? rounds * depth : 0));
    BENCH_CHECK(state->trace.count == (traced ? depth + 1 : 0));
}

double time_throw() {
    return bench_time(throw_rounds<0>);
}

double time_threads() {
    bench_detail("alone", bench_time_beside(throw_rounds<0>, nullptr));
    return bench_time_beside(throw_rounds<0>, throw_rounds<1>);
}

bench_population others;

double time_beside_moves() {
    return bench_time_beside_moves(throw_rounds<0>, &others);
}

// Only a process's first sample is right.
double time_first() {
    double start = bench_cpu_time();
    throw_rounds<0>(1);
    return bench_cpu_since(start);
}

} // namespace

int main(int argc, char **argv) {
    static const bench_measure measures[] = {{"throw", time_throw},
                                             {"threads", time_threads},
                                             {"first", time_first},
                                             {"moves", time_beside_moves},
                                             {}};
    bench_start(argc, argv);
    depth = bench_number("depth", 8);
    BENCH_CHECK(depth && depth <= deepest);
    bare = bench_option_is("with", "bare");
    has_finally = bench_option("finally", nullptr);
    traced = bench_number("trace", 0);
    runtime.matches = [](void *, const void *type, const ju_exception *) {
        return type == &error_type;
    };

    others = bench_populate();
    bench_add_all(&others);
    place_arena_above(others);
    entry = build_stack();
    return bench_serve(measures);
}
