/* Describing a function.
 *
 * A builder keeps its first error and ignores what follows, so only the last call, ju_register or
 * ju_encode, needs checking. A NULL builder counts as JU_ERR_MEMORY there. Everything is copied
 * unless it says "borrowed". `at` is the offset just after the instruction described, and may not
 * run backwards. Threads: one at a time for each builder. Signals: unsafe. */
#ifndef JITUNWIND_EMIT_H
#define JITUNWIND_EMIT_H

#include "decode.h"
#include "function.h"

JU_BEGIN_DECLS

#define JU_MAX_OFFSET UINT32_MAX /* of anything described; the code itself may be larger */
#define JU_MAX_PROGRAM_SIZE (1 << 28)

typedef struct ju_builder ju_builder;
struct ju_runtime;

/* Makes a builder that has the rules of a function's entry, and frees one. NULL if there is no
 * memory or no such CPU. */
JU_API ju_builder *ju_builder_new(ju_arch arch);
JU_API void ju_builder_free(ju_builder *builder);

/* Forgets the function and any error, keeping the CPU and the runtime. Registering does this. */
JU_API void ju_builder_reset(ju_builder *builder);

/* The first error so far; ju_error_message then gives its cause. */
JU_API ju_status ju_builder_status(const ju_builder *builder);

/* Gives the builder an error of the caller's own, unless it has one, and returns its status. This
 * is for code that fills a builder which someone else will register. */
JU_API ju_status ju_builder_fail(ju_builder *builder, ju_status status, const char *message);

/* The CPU that the builder describes code for, which is never JU_ARCH_HOST. */
JU_API ju_arch ju_builder_arch(const ju_builder *builder);

/* ---- Prologues and epilogues. The builder tracks the stack pointer and picks the rules. ---- */

/* One word is pushed or popped. Only a register that calls preserve, on its first push, gets a
 * rule; any other push just moves the stack pointer. */
JU_API void ju_emit_push(ju_builder *builder, size_t at, ju_reg reg);
JU_API void ju_emit_pop(ju_builder *builder, size_t at, ju_reg reg);

/* `delta` is added to the stack pointer: negative in a prologue. */
JU_API void ju_emit_adjust_stack(ju_builder *builder, size_t at, int64_t delta);

/* `reg` = sp + `sp_offset`, and the frame is found through it from now on. Calls must preserve it.
 */
JU_API void ju_emit_set_frame_pointer(ju_builder *builder, size_t at, ju_reg reg,
                                      int64_t sp_offset);

/* sp = frame pointer + `fp_offset`, and the frame is found through sp again. x86's `leave` is this
 * and a pop at the same offset. */
JU_API void ju_emit_leave_frame_pointer(ju_builder *builder, size_t at, int64_t fp_offset);

/* `reg` is stored at sp + `sp_offset`, or has its caller's value again. */
JU_API void ju_emit_save(ju_builder *builder, size_t at, ju_reg reg, int64_t sp_offset);
JU_API void ju_emit_restore(ju_builder *builder, size_t at, ju_reg reg);

/* `reg` is stored at the frame pointer + `fp_offset`. */
JU_API void ju_emit_save_in_frame(ju_builder *builder, size_t at, ju_reg reg, int64_t fp_offset);

/* Bracket an epilogue that has code after it. */
JU_API void ju_emit_remember_state(ju_builder *builder, size_t at);
JU_API void ju_emit_restore_state(ju_builder *builder, size_t at);

typedef enum ju_signing_key { JU_KEY_A, JU_KEY_B } ju_signing_key;

/* AArch64: the return address has been signed, or authenticated. One key for each function. */
JU_API void ju_emit_sign_return_address(ju_builder *builder, size_t at, ju_signing_key key);
JU_API void ju_emit_authenticate_return_address(ju_builder *builder, size_t at);

/* ---- Realigned stacks. The calls above keep working, and the builder writes the expressions. ----
 */

/* sp moves by an amount that is known only at run time, as in `and rsp, -32`. A frame pointer or a
 * copy of sp must have been set. Describe every later move of sp, as later saves are found through
 * it, unless you set another frame pointer; that one is then the first to leave. */
JU_API void ju_emit_realign_stack(ju_builder *builder, size_t at);

/* `reg` = sp + `sp_offset`, before a realignment. It acts as the frame pointer, but may be a
 * register that calls destroy, if it is saved before the first call. */
JU_API void ju_emit_copy_stack_pointer(ju_builder *builder, size_t at, ju_reg reg,
                                       int64_t sp_offset);

/* After a realignment, the copy is stored at sp + `sp_offset`, which frees its register. */
JU_API void ju_emit_save_stack_pointer(ju_builder *builder, size_t at, int64_t sp_offset);

/* The saved copy is loaded into `reg`. If that is sp itself, the realignment is over; otherwise
 * ju_emit_leave_frame_pointer ends it. */
JU_API void ju_emit_reload_stack_pointer(ju_builder *builder, size_t at, ju_reg reg);

/* ---- Raw rules. Offsets are in bytes; the builder picks the shortest encoding. ---- */

/* Says what the CFA, the caller's sp, is: a register plus an offset, or an expression. */
JU_API void ju_cfi_def_cfa(ju_builder *builder, size_t at, ju_reg reg, int64_t offset);
JU_API void ju_cfi_def_cfa_expression(ju_builder *builder, size_t at, const void *expression,
                                      size_t size);

/* Sets a register's rule, of any kind that has no expression. JU_RULE_UNSPECIFIED restores the rule
 * at entry. */
JU_API void ju_cfi_rule(ju_builder *builder, size_t at, ju_reg reg, ju_rule_kind kind,
                        int64_t operand);

/* Sets a register's rule to a JU_RULE_EXPRESSION or JU_RULE_VAL_EXPRESSION. */
JU_API void ju_cfi_expression(ju_builder *builder, size_t at, ju_reg reg, ju_rule_kind kind,
                              const void *expression, size_t size);

/* The bytes of pushed arguments that entering a handler from here on must pop. */
JU_API void ju_cfi_args_size(ju_builder *builder, size_t at, size_t size);

/* ---- Fragments. Each begins at offset `at` and lasts until the next. Both return its number. ----
 */

/* Code that starts with the rules in force at the earlier offset `like`, such as a cold part. */
JU_API unsigned ju_begin_fragment(ju_builder *builder, size_t at, size_t like);

/* A handler or filter that is called, and so starts with the rules of a function's entry. */
JU_API unsigned ju_begin_funclet(ju_builder *builder, size_t at);

/* Puts a fragment apart from the rest. Otherwise it is at its offset from the nearest earlier one
 * that was placed, or from the code given to ju_register, and within that one's size. */
JU_API void ju_place_fragment(ju_builder *builder, unsigned fragment, const void *code,
                              size_t size);

/* ---- Clauses. Add inner ones before outer ones; ranges are half-open. ---- */

/* Adds any kind of clause, and returns its id. */
JU_API ju_clause_id ju_add_clause(ju_builder *builder, const ju_clause *clause);

/* Short forms of ju_add_clause. The last two are handlers that are called and return. */
JU_API ju_clause_id ju_add_catch(ju_builder *builder, size_t try_start, size_t try_end,
                                 size_t handler, const void *type);
JU_API ju_clause_id ju_add_filter(ju_builder *builder, size_t try_start, size_t try_end,
                                  size_t handler, size_t filter);
JU_API ju_clause_id ju_add_finally(ju_builder *builder, size_t try_start, size_t try_end,
                                   size_t handler, size_t handler_end);
JU_API ju_clause_id ju_add_fault(ju_builder *builder, size_t try_start, size_t try_end,
                                 size_t handler, size_t handler_end);

/* `clause`, and no other, does not protect [start, end). Holes may overlap and come in any order.
 */
JU_API void ju_add_hole(ju_builder *builder, ju_clause_id clause, size_t start, size_t end);

/* ---- The rest of a function. ---- */

/* A pointer of the caller's, which lookups return. */
JU_API void ju_set_user_data(ju_builder *builder, void *user_data);

/* `parent` is for a funclet that is registered apart from its function; otherwise 0. */
JU_API void ju_set_kind(ju_builder *builder, ju_function_kind kind, ju_function_id parent);

/* The callbacks that match this builder's catch types, from now on. Borrowed. */
JU_API void ju_set_runtime(ju_builder *builder, const struct ju_runtime *runtime);

/* The caller's own personality routine handles exceptions here, and clauses only inform. `lsda` may
 * be 0 and is borrowed. Both are addresses on the target. */
JU_API void ju_set_personality(ju_builder *builder, uint64_t personality, uint64_t lsda);

/* Nothing is known of the function's frame, so it has only a name and perhaps lines. A walk names
 * it and then fails with JU_ERR_NO_UNWIND_INFO, unless a transition record leads on. Other
 * unwinders and debuggers end the stack there, and no exception can pass. */
JU_API void ju_set_no_rules(ju_builder *builder);

/* The frame's caller was interrupted, so its pc is exact. */
JU_API void ju_set_signal_frame(ju_builder *builder);

/* The function pushes transition records, which C++ exceptions must pop as they pass. */
JU_API void ju_set_pushes_transitions(ju_builder *builder);

/* Where ranges of one key overlap, the first added wins. */
JU_API void ju_add_value_location(ju_builder *builder, const ju_value_location *location);

/* The code from `offset` up to the next entry is this line, of the file that was set last. Lines
 * may come in any order, and those added before the first file belong to it. source.h has columns
 * and inlined calls. */
JU_API void ju_set_source_file(ju_builder *builder, const char *path);
JU_API void ju_add_line(ju_builder *builder, size_t offset, uint32_t line);

/* ---- Plain bytes, without registering. ---- */

/* A growing .eh_frame whose FDEs share identical CIEs. Addresses in it are absolute. */
typedef struct ju_encoder ju_encoder;

/* Makes an empty section, or NULL if there is no memory, and frees one. */
JU_API ju_encoder *ju_encoder_new(void);
JU_API void ju_encoder_free(ju_encoder *encoder);

/* Appends an FDE for each fragment, or nothing on failure, and resets the builder. */
JU_API ju_status ju_encode(ju_encoder *encoder, ju_builder *builder, uint64_t code, uint64_t size);

/* The section with its terminator, valid until the encoder's next call. */
JU_API ju_section ju_encoder_section(const ju_encoder *encoder);

JU_END_DECLS
#endif
