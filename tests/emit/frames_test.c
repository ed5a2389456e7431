/* Unusual frames as real machine code. libgcc and our walker must agree on them, and on x86-64 the
 * checker compares their rules with the machine at every instruction. Each is f(callback). */
#include "tests/unwind/walks.h"

#include <unwind.h>

/* Appends an instruction, and gives the builder and the offset after it, as two arguments. */
#define AFTER(bytes) assembler->builder, append(bytes, sizeof(bytes) - 1)
#define PLAIN(bytes) append(bytes, sizeof(bytes) - 1)
#define AFTER_WORD(word) assembler->builder, append(&(uint32_t){word}, 4)
#define HERE assembler->builder, assembler->size

static size_t append(const void *bytes, size_t size) {
    gen_bytes(assembler, bytes, size);
    return assembler->size;
}

static void require_host(ju_arch arch) {
    if (ju_host_arch() != arch) {
        print_message("skipped: this code is for another CPU\n");
        skip();
    }
}

static uintptr_t do_nothing(uintptr_t unused) {
    return unused;
}

static void run_function(void *function) {
    gen_run(*(gen_function *)function, (uintptr_t)do_nothing, 0, 0);
}

static NOINLINE void check_frame(void) {
    gen_function function = finish("unusual");
    uintptr_t frames = gen_run(function, (uintptr_t)agree_with_libgcc, 0, 0);
    assert_int_equal(frames, agree_with_libgcc(0) + 1);
#ifdef UNDER_THREAD_SANITIZER
    assert_int_equal(ju_check_rules(run_function, &function, NULL), JU_ERR_UNSUPPORTED);
#else
    if (ju_host_arch() == JU_ARCH_X86_64 && ju_check_rules(run_function, &function, NULL))
        fail_msg("%s", ju_error_message());
#endif
}

static void write_frame_pointer(void) {
    ju_reg rbp = ju_hardware_register(JU_ARCH_X86_64, 5);
    ju_emit_push(AFTER("\x55"), rbp);
    ju_emit_set_frame_pointer(AFTER("\x48\x89\xe5"), rbp, 0);
}

static void write_leave_and_return(void) {
    ju_emit_leave_frame_pointer(AFTER("\xc9"), 0);
    ju_emit_pop(HERE, JU_X64_RBP);
    PLAIN("\xc3");
}

static void write_clobber_and_call(void) {
    PLAIN("\x31\xdb\xff\xd7"); /* xor ebx, ebx; call rdi */
}

TEST(a_save_is_relative_to_the_frame_pointer) {
    require_host(JU_ARCH_X86_64);
    write_frame_pointer();
    PLAIN("\x48\x83\xec\x20"); /* sub rsp, 32, which is left undescribed like an alloca */
    ju_emit_save_in_frame(AFTER("\x48\x89\x5d\xf0"), JU_X64_RBX, -16); /* mov [rbp - 16], rbx */
    write_clobber_and_call();
    ju_emit_restore(AFTER("\x48\x8b\x5d\xf0"), JU_X64_RBX);
    write_leave_and_return();
    check_frame();
}

TEST(registers_are_pushed_after_a_realignment) {
    require_host(JU_ARCH_X86_64);
    write_frame_pointer();
    ju_emit_realign_stack(AFTER("\x48\x83\xe4\xc0")); /* and rsp, -64 */
    ju_emit_push(AFTER("\x53"), JU_X64_RBX);
    ju_emit_adjust_stack(AFTER("\x48\x83\xec\x38"), -56);
    write_clobber_and_call();
    ju_emit_adjust_stack(AFTER("\x48\x83\xc4\x38"), 56);
    ju_emit_pop(AFTER("\x5b"), JU_X64_RBX);
    write_leave_and_return();
    check_frame();
}

TEST(sp_is_reloaded_from_a_register) {
    require_host(JU_ARCH_X86_64);
    ju_emit_push(AFTER("\x53"), JU_X64_RBX);
    ju_emit_copy_stack_pointer(AFTER("\x48\x89\xe3"), JU_X64_RBX, 0); /* mov rbx, rsp */
    ju_emit_realign_stack(AFTER("\x48\x83\xe4\xc0"));
    PLAIN("\xff\xd7");
    ju_emit_leave_frame_pointer(AFTER("\x48\x89\xdc"), 0); /* mov rsp, rbx */
    ju_emit_pop(AFTER("\x5b"), JU_X64_RBX);
    PLAIN("\xc3");
    check_frame();
}

static void write_reload_and_return(void) {
    ju_emit_restore(AFTER("\x48\x8b\x1c\x24"), JU_X64_RBX);                  /* mov rbx, [rsp] */
    ju_emit_reload_stack_pointer(AFTER("\x48\x8b\x64\x24\x38"), JU_X64_RSP); /* [rsp + 56] */
    PLAIN("\xc3");
}

/* The body jumps over an epilogue, and then over another into a cold part. */
TEST(sp_is_reloaded_from_a_slot) {
    require_host(JU_ARCH_X86_64);
    ju_emit_copy_stack_pointer(AFTER("\x48\x89\xe0"), JU_X64_RAX, 0); /* mov rax, rsp */
    ju_emit_realign_stack(AFTER("\x48\x83\xe4\xc0"));
    ju_emit_adjust_stack(AFTER("\x48\x83\xec\x40"), -64);
    ju_emit_save_stack_pointer(AFTER("\x48\x89\x44\x24\x38"), 56); /* mov [rsp + 56], rax */
    ju_emit_save(AFTER("\x48\x89\x1c\x24"), JU_X64_RBX, 0);        /* mov [rsp], rbx */
    size_t body = assembler->size;
    ju_emit_remember_state(AFTER("\x31\xc0\xeb\x0a")); /* xor eax, eax; jmp */
    write_reload_and_return();
    ju_emit_restore_state(HERE);
    ju_emit_push(AFTER("\x50"), JU_X64_RAX);
    ju_emit_pop(AFTER("\x58"), JU_X64_RAX);
    PLAIN("\xeb\x0a");
    write_reload_and_return();
    ju_begin_fragment(HERE, body);
    ju_emit_adjust_stack(AFTER("\x48\x83\xec\x10"), -16);
    write_clobber_and_call();
    ju_emit_adjust_stack(AFTER("\x48\x83\xc4\x10"), 16);
    write_reload_and_return();
    check_frame();
}

/* This is gcc's frame for a function that has both over-aligned locals and alloca. */
TEST(the_frame_pointer_is_set_after_the_realignment) {
    require_host(JU_ARCH_X86_64);
    ju_emit_copy_stack_pointer(AFTER("\x4c\x8d\x54\x24\x08"), JU_X64_R10, 8);
    ju_emit_realign_stack(AFTER("\x48\x83\xe4\xc0"));
    ju_emit_adjust_stack(AFTER("\x41\xff\x72\xf8"), -8); /* push [r10 - 8] */
    write_frame_pointer();
    ju_emit_push(AFTER("\x41\x52"), JU_X64_R10);
    ju_emit_save_stack_pointer(HERE, 0);
    PLAIN("\x48\x83\xec\x28"); /* sub rsp, 40, undescribed */
    ju_emit_save_in_frame(AFTER("\x48\x89\x5d\xf0"), JU_X64_RBX, -16);
    PLAIN("\x45\x31\xd2"); /* xor r10d, r10d */
    write_clobber_and_call();
    ju_emit_restore(AFTER("\x48\x8b\x5d\xf0"), JU_X64_RBX);
    ju_emit_reload_stack_pointer(AFTER("\x4c\x8b\x55\xf8"), JU_X64_R10); /* mov r10, [rbp - 8] */
    ju_emit_leave_frame_pointer(AFTER("\xc9"), 0);
    ju_emit_pop(HERE, JU_X64_RBP);
    ju_emit_leave_frame_pointer(AFTER("\x49\x8d\x62\xf8"), -8); /* lea rsp, [r10 - 8] */
    PLAIN("\xc3");
    check_frame();
}

TEST(the_link_register_is_saved_in_a_realigned_frame) {
    require_host(JU_ARCH_AARCH64);
    ju_emit_copy_stack_pointer(AFTER_WORD(0x910003e9), JU_A64_X0 + 9, 0); /* mov x9, sp */
    ju_emit_realign_stack(AFTER_WORD(0x927ae53f));                        /* and sp, x9, -64 */
    ju_emit_adjust_stack(AFTER_WORD(0xa9bc7be9), -64); /* stp x9, x30, [sp, -64]! */
    ju_emit_save_stack_pointer(HERE, 0);
    ju_emit_save(HERE, JU_A64_LR, 8);
    append(&(uint32_t){0xd63f0000}, 4);                                  /* blr x0 */
    ju_emit_reload_stack_pointer(AFTER_WORD(0xa9407be9), JU_A64_X0 + 9); /* ldp x9, x30, [sp] */
    ju_emit_restore(HERE, JU_A64_LR);
    ju_emit_leave_frame_pointer(AFTER_WORD(0x9100013f), 0); /* mov sp, x9 */
    append(&(uint32_t){0xd65f03c0}, 4);                     /* ret */
    check_frame();
}

static gen_function name_only;

static gen_function register_name_only(void) {
    gen_write_caller(assembler, (gen_frame){.size = 64, .saved = GEN_ALL});
    ju_builder_reset(assembler->builder);
    ju_set_no_rules(assembler->builder);
    return finish("only a name");
}

static bool is_in_name_only(uintptr_t pc) {
    return pc - (uintptr_t)name_only.code < name_only.size;
}

static _Unwind_Reason_Code note_last_pc(struct _Unwind_Context *context, void *last) {
    if (_Unwind_GetIP(context))
        *(uintptr_t *)last = _Unwind_GetIP(context);
    return _URC_NO_REASON;
}

static uintptr_t expect_walks_to_stop(uintptr_t unused) {
    for (int round = 0; round < 2; round++) {
        ju_cursor cursor;
        ju_cursor_init(&cursor);
        step_to(&cursor, name_only.handle);
        assert_int_equal(frame_of(&cursor).kind, JU_FRAME_METHOD);
        assert_int_equal(ju_step(&cursor), JU_ERR_NO_UNWIND_INFO);
        void *pcs[MOST_FRAMES];
        assert_true(is_in_name_only((uintptr_t)pcs[ju_backtrace(pcs, MOST_FRAMES) - 1]));
    }
    uintptr_t last = 0;
    assert_int_equal(_Unwind_Backtrace(note_last_pc, &last), _URC_END_OF_STACK);
    assert_true(is_in_name_only(last));
    static struct _Unwind_Exception exception;
    _Unwind_Reason_Code reason = _Unwind_RaiseException(&exception);
    /* On these two, libgcc 12 returns garbage whenever no handler is found, even without us. */
    if (ju_host_arch() != JU_ARCH_AARCH64 && ju_host_arch() != JU_ARCH_PPC64LE)
        assert_int_equal(reason, _URC_END_OF_STACK);
    return unused;
}

TEST(walks_stop_at_a_function_that_has_only_a_name) {
    name_only = register_name_only();
    assert_int_equal(gen_run(name_only, (uintptr_t)expect_walks_to_stop, 7, 0), 7);
}

static uintptr_t kind_of_next_frame(uintptr_t unused) {
    (void)unused;
    ju_cursor cursor;
    ju_cursor_init(&cursor);
    step_to(&cursor, name_only.handle);
    assert_int_equal(ju_step(&cursor), JU_OK);
    return frame_of(&cursor).kind;
}

TEST(a_transition_record_leads_past_a_function_that_has_only_a_name) {
    name_only = register_name_only();
    ju_thread *thread;
    ju_transition record;
    assert_int_equal(ju_attach_thread(NULL, NULL, &thread), JU_OK);
    ju_push_transition(thread, &record, JU_TRANSITION_INTERNAL, 0);
    uintptr_t next = gen_run(name_only, (uintptr_t)kind_of_next_frame, 0, 0);
    ju_pop_transition(thread, &record);
    ju_detach_thread(thread);
    assert_int_equal(next, JU_FRAME_TRANSITION);
}

int main(void) {
    const struct CMUnitTest tests[] = {
        cmocka_unit_test(a_save_is_relative_to_the_frame_pointer),
        cmocka_unit_test(registers_are_pushed_after_a_realignment),
        cmocka_unit_test(sp_is_reloaded_from_a_register),
        cmocka_unit_test(sp_is_reloaded_from_a_slot),
        cmocka_unit_test(the_frame_pointer_is_set_after_the_realignment),
        cmocka_unit_test(the_link_register_is_saved_in_a_realigned_frame),
        cmocka_unit_test(walks_stop_at_a_function_that_has_only_a_name),
        cmocka_unit_test(a_transition_record_leads_past_a_function_that_has_only_a_name),
    };
    return cmocka_run_group_tests(tests, open_assembler, close_assembler);
}
