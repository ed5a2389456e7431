/* A tiny portable assembler for tests, examples and benchmarks. It writes real,
 * position-independent machine code for any CPU and describes the frames through the public emitter
 * as it goes.
 *
 *     gen_arena arena = gen_arena_new(1 << 20, 0);
 *     gen *g = gen_new(JU_ARCH_HOST);
 *     gen_prologue(g, (gen_frame){.size = 32, .saved = GEN_ALL});
 *     size_t start = g->size;
 *     gen_call1(g, gen_argument(0), gen_const(7));
 *     size_t end = g->size;
 *     gen_return_early(g, gen_result());
 *     ju_add_catch(g->builder, start, end, gen_handler_entry(g), NULL);
 *     gen_return(g, gen_caught());
 *     gen_function f = gen_register(g, &arena, "try_it");
 *     uintptr_t result = gen_run(f, (uintptr_t)callback, 0, 0);
 *
 * Misuse and lack of memory print a message and abort. One thread at a time uses a gen or arena. */
#ifndef JU_TESTS_SUPPORT_GEN_H
#define JU_TESTS_SUPPORT_GEN_H

#include "jitunwind/register.h"
#include "tests/support/random.h"

JU_BEGIN_DECLS

/* ---- Executable memory ---- */

typedef struct gen_arena {
    uint8_t *start; /* page-aligned; readable, writable and executable */
    size_t size;
    size_t used;      /* set it back to reuse addresses */
    size_t alignment; /* of each piece: 16 at first; 1 packs functions end to start */
} gen_arena;

enum {
    GEN_ARENA_BTI = 1 /* PROT_BTI, if the CPU has it */
};

bool gen_host_has_bti(void);
gen_arena gen_arena_new(size_t size, unsigned flags);
void gen_arena_free(gen_arena *arena);
void *gen_arena_take(gen_arena *arena, size_t size);

/* memmove, and a flush of the instruction cache. */
void gen_write_code(void *to, const void *from, size_t size);

/* ---- The assembler ---- */

#define GEN_ALL (~0u)

typedef enum gen_signing { GEN_UNSIGNED, GEN_KEY_A, GEN_KEY_B } gen_signing;

/* What a CPU lacks is ignored, so any value suits any CPU. */
typedef struct gen_frame {
    size_t size;          /* bytes of slots; the frame is somewhat larger */
    bool frame_pointer;   /* otherwise that register is the last gen_saved() */
    unsigned saved;       /* bit i saves gen_saved(i) */
    unsigned saved_float; /* bit i saves gen_float(i) */
    gen_signing signing;
} gen_frame;

typedef struct gen {
    ju_builder *builder; /* for clauses, lines and whatever else the function has */
    uint8_t *code;
    size_t size;     /* so far, and so the offset of the next instruction */
    gen_frame frame; /* of the latest prologue, without what the CPU lacks */

    /* The rest is the assembler's own. */
    const struct gen_cpu *cpu;
    size_t capacity;
    size_t pushed;
    struct gen_mark *marks;
    size_t mark_count;
    size_t mark_capacity;
} gen;

gen *gen_new(ju_arch arch);
void gen_free(gen *g);

/* Forgets the code, the labels and the builder's function. */
void gen_reset(gen *g);

/* Callee-saved registers: how many the current frame can use, and their DWARF numbers. */
unsigned gen_saved_count(const gen *g);
unsigned gen_float_count(const gen *g);
ju_reg gen_saved_register(const gen *g, unsigned index);
ju_reg gen_float_register(const gen *g, unsigned index);
ju_reg gen_stack_pointer(const gen *g);
ju_reg gen_frame_pointer(const gen *g);

/* A slot's distance from sp, outside gen_push. It is the same in every frame. */
int32_t gen_slot_offset(const gen *g, int slot);

/* Where the host's headers put a register, or GEN_PC, in a ucontext_t; NULL if it has no place. */
#define GEN_PC JU_MAX_REGISTERS
const void *gen_in_context(const void *ucontext, ju_reg reg);

/* ---- Operands: one word each ---- */

typedef enum gen_operand_kind {
    GEN_CONST,
    GEN_RESULT,
    GEN_SAVED,
    GEN_FLOAT,
    GEN_SP,
    GEN_SLOT,
    GEN_SLOT_ADDRESS,
    GEN_PARENT_SLOT
} gen_operand_kind;

typedef struct gen_operand {
    gen_operand_kind kind;
    int64_t value;
} gen_operand;

/* Every frame has these slots below slot 0. */
enum {
    GEN_SLOT_ARGUMENT = -6, /* the first three arguments, stored by the prologue */
    GEN_SLOT_CAUGHT = -3,   /* the two landing registers, stored by gen_handler_entry */
    GEN_SLOT_CLAUSE = -2,
    GEN_SLOT_TEMPORARY = -1
};

static inline gen_operand gen_operand_of(gen_operand_kind kind, int64_t value) {
    gen_operand operand = {kind, value};
    return operand;
}

#define gen_const(value) gen_operand_of(GEN_CONST, (int64_t)(value))
#define gen_pointer(function_or_data) gen_const((uintptr_t)(function_or_data))
/* What the latest call returned. It cannot be the target of a call that has arguments. */
#define gen_result() gen_operand_of(GEN_RESULT, 0)
#define gen_saved(index) gen_operand_of(GEN_SAVED, index)
#define gen_float(index) gen_operand_of(GEN_FLOAT, index) /* its bits */
#define gen_sp() gen_operand_of(GEN_SP, 0)
#define gen_slot(index) gen_operand_of(GEN_SLOT, index)
#define gen_slot_address(index) gen_operand_of(GEN_SLOT_ADDRESS, index)
#define gen_argument(index) gen_slot(GEN_SLOT_ARGUMENT + (index))
#define gen_caught() gen_slot(GEN_SLOT_CAUGHT)
#define gen_clause() gen_slot(GEN_SLOT_CLAUSE)
/* In a funclet: a slot of the frame whose sp is the second argument. */
#define gen_parent_slot(index) gen_operand_of(GEN_PARENT_SLOT, index)

/* ---- Frames ---- */

void gen_prologue(gen *g, gen_frame frame);

/* An epilogue that ends the function or funclet, and one that more of its body follows. */
void gen_return(gen *g, gen_operand value);
void gen_return_early(gen *g, gen_operand value);

/* Moves sp by 16 bytes in the body, and describes them as arguments that a handler's entry pops. */
void gen_push(gen *g);
void gen_pop(gen *g);

/* ---- Instructions ---- */

void gen_move(gen *g, gen_operand to, gen_operand from);
void gen_add(gen *g, gen_operand to, gen_operand from, int32_t amount);

/* These return the offset of the instruction that can fault. */
size_t gen_load(gen *g, gen_operand to, gen_operand address);
size_t gen_store(gen *g, gen_operand address, gen_operand from);
size_t gen_trap(gen *g);           /* SIGILL */
size_t gen_divide_by_zero(gen *g); /* SIGFPE; only if gen_division_traps */
bool gen_division_traps(const gen *g);

void gen_nop(gen *g);
void gen_bytes(gen *g, const void *bytes, size_t size);

/* Calls a C function with up to four arguments. The call is the last instruction written, so
 * g->size is then its return address, and a function may end there. */
void gen_call(gen *g, gen_operand target, const gen_operand *arguments, unsigned count);
void gen_call0(gen *g, gen_operand target);
void gen_call1(gen *g, gen_operand target, gen_operand a);
void gen_call2(gen *g, gen_operand target, gen_operand a, gen_operand b);
void gen_call3(gen *g, gen_operand target, gen_operand a, gen_operand b, gen_operand c);

/* ---- Labels. Branches reach at least 32 KiB. ---- */

typedef size_t gen_label;

gen_label gen_new_label(gen *g);
size_t gen_bind(gen *g, gen_label label); /* returns its offset */
void gen_jump(gen *g, gen_label label);
void gen_jump_if_zero(gen *g, gen_operand value, gen_label label);
void gen_jump_unless_zero(gen *g, gen_operand value, gen_label label);
void gen_call_label(gen *g, gen_label label, const gen_operand *arguments, unsigned count);

/* ---- Handlers. Both entries return their offset. ---- */

/* Where a catch or a pad is jumped to. It sets gen_caught(), and gen_clause() to a catch's clause
 * id or a pad's state. */
size_t gen_handler_entry(gen *g);

/* Begins a filter, finally or fault that is called: ju_begin_funclet and a prologue. Its arguments
 * are the object, the parent's sp and the ju_exception. End it with gen_return. */
size_t gen_funclet(gen *g, gen_frame frame);

/* A pad's ju_pad_state takes GEN_PAD_SLOTS slots, from `slot` on. */
#define GEN_PAD_SLOTS 16
void gen_end_pad(gen *g, int slot);
ju_clause_id gen_add_pad(gen *g, ju_clause_kind kind, size_t try_start, size_t try_end,
                         size_t handler, size_t handler_end, int slot);

/* ---- Finishing ---- */

typedef struct gen_function {
    uint8_t *code;
    size_t size;
    ju_handle handle; /* 0 unless it was registered */
} gen_function;

/* Resolves the branches in g->code. gen_place and gen_register do it themselves. */
void gen_link(gen *g);

/* Moves the code to the arena. The description stays in g->builder, for the caller to register,
 * batch, encode or reset before the next function. */
gen_function gen_place(gen *g, gen_arena *arena);

/* gen_place and ju_register. */
gen_function gen_register(gen *g, gen_arena *arena, const char *name);

/* Inline, so that it adds no frame to a backtrace. */
static inline __attribute__((always_inline)) uintptr_t gen_run(gen_function function, uintptr_t a,
                                                               uintptr_t b, uintptr_t c) {
    return ((uintptr_t (*)(uintptr_t, uintptr_t, uintptr_t))(uintptr_t)function.code)(a, b, c);
}

/* ---- Ready-made functions: f(callback, argument) returns callback(argument) ---- */

/* Any shape of frame, with at least `size` bytes of slots. */
gen_frame gen_random_frame(gen_random *random, size_t size);

/* Sets each register that the frame saved: gen_saved(i) to base + i, gen_float(i) to base + 32 + i.
 */
void gen_fill_saved(gen *g, uint64_t base);

/* Writes one, which overwrites the registers that it saves. Returns the offset after its call. */
size_t gen_write_caller(gen *g, gen_frame frame);

/* The same, registered; the first has a frame of `size` bytes and nothing else. */
gen_function gen_caller(gen_arena *arena, const char *name, size_t size);
gen_function gen_caller_with(gen_arena *arena, const char *name, gen_frame frame);

/* Registers `count` functions "<name>0", "<name>1"... with varied frames. Each calls the next, and
 * the last calls the callback. */
void gen_chain(gen_arena *arena, const char *name, gen_function *functions, size_t count);

/* Removes functions that gen_register made. */
void gen_deregister(const gen_function *functions, size_t count);

JU_END_DECLS
#endif
