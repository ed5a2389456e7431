// Each shape that an x86-64 frame can have, run one instruction at a time.
#include "tests/infer/assembled.h"

#include <asmjit/x86.h>

#include <cstdlib>
#include <typeinfo>

namespace {

using namespace asmjit::x86;
using asmjit::Label;
using Code = Assembled<Assembler>;

void shrink_wrapping_with_epilogues_and_a_tail_call(void **) {
    Code a;
    Label early = a.newLabel(), second = a.newLabel();
    a.cmp(rsi, 2);
    a.je(early);
    a.push(rbx);
    a.mov(rbx, rsi);
    a.call(rdi);
    a.test(rbx, rbx);
    a.jnz(second);
    a.pop(rbx);
    a.ret();
    a.bind(early);
    a.sub(rsp, 8);
    a.mov(ptr(rsp), rdi);
    a.call(rdi);
    a.pop(rax);
    a.jmp(rax);
    a.bind(second);
    a.inc(rax);
    a.pop(rbx);
    a.ret();
    a.check(3);
}

void saves_by_mov_in_the_red_zone_and_in_a_register(void **) {
    Code a;
    a.mov(ptr(rsp, -8), rbx);
    a.mov(rax, rsp);
    a.mov(ptr(rax, -16), r12);
    a.xor_(ebx, ebx);
    a.mov(rcx, r13);
    a.mov(r13d, 1);
    a.mov(r13, rcx);
    a.lea(rsp, ptr(rsp, -24));
    a.mov(r12b, 1);
    a.lock().or_(qword_ptr(rsp, 24), 0);
    a.call(rdi);
    a.add(rsp, 24);
    a.mov(rbx, ptr(rsp, -8));
    a.mov(r12, ptr(rsp, -16));
    a.ret();
    a.check(1);
}

void alloca_and_pushed_arguments(void **) {
    Code a;
    a.push(rbp);
    a.mov(rbp, rsp);
    a.push(r14);
    a.push(rax);
    a.shl(rsi, 4);
    a.sub(rsp, rsi);
    a.mov(r14, rsp);
    a.push(r14);
    a.push(7);
    a.call(rdi);
    a.mov(r14, ptr(rbp, -8));
    a.leave();
    a.ret();
    a.check(3);
}

// gcc's way: the CFA is kept in r10 and then in a slot, and registers are saved after realigning.
void a_realigned_stack_with_alloca(void **) {
    Code a;
    a.lea(r10, ptr(rsp, 8));
    a.and_(rsp, -64);
    a.push(qword_ptr(r10, -8));
    a.push(rbp);
    a.mov(rbp, rsp);
    a.push(r10);
    a.push(rbx);
    a.shl(rsi, 4);
    a.sub(rsp, rsi);
    a.mov(rbx, rsi);
    a.call(rdi);
    a.lea(rsp, ptr(rbp, -16));
    a.pop(rbx);
    a.pop(r10);
    a.pop(rbp);
    a.lea(rsp, ptr(r10, -8));
    a.ret();
    a.check(2);
}

void a_probe_loop_and_a_probe_routine(void **) {
    Code a;
    Label probe = a.newLabel();
    a.lea(r11, ptr(rsp, -0x4000));
    Label loop = a.here();
    a.sub(rsp, 0x1000);
    a.or_(qword_ptr(rsp), 0);
    a.cmp(rsp, r11);
    a.jne(loop);
    a.mov(eax, 0x1008);
    a.call(probe);
    a.sub(rsp, rax);
    a.call(rdi);
    a.add(rsp, 0x5008);
    a.ret();
    a.bind(probe);
    a.test(ptr(rsp, -0x800), eax);
    a.ret();
    a.check(1);
}

// Each call of abort is followed by a block of another depth, or by another function.
void calls_that_never_return(void **) {
    Code a;
    Label fails = a.newLabel(), shallow = a.newLabel(), goes_on = a.newLabel();
    a.push(rbx);
    a.mov(rbx, asmjit::imm(abort));
    a.jmp(goes_on);
    a.bind(fails);
    a.push(1);
    a.push(2);
    a.call(rbx);
    a.bind(shallow);
    a.pop(rbx);
    a.ret();
    a.bind(goes_on);
    a.call(rdi);
    a.test(rax, rax);
    a.jz(shallow);
    a.js(fails);
    a.call(rbx);
    size_t second = a.offset();
    a.sub(rsp, 24);
    a.call(rdi);
    a.add(rsp, 24);
    a.ret();
    void *code = a.place();
    check_inferred(code, a.holder.codeSize(), 1);
    check_inferred(code, a.holder.codeSize(), 1, second);
}

void check_jump_table(bool is_absolute) {
    Code a;
    Label table = a.newLabel(), done = a.newLabel();
    Label cases[] = {a.newLabel(), a.newLabel(), a.newLabel()};
    a.push(r15);
    a.lea(r15, ptr(table));
    if (is_absolute) {
        a.jmp(ptr(r15, rsi, 3));
    } else {
        a.movsxd(rax, dword_ptr(r15, rsi, 2));
        a.add(rax, r15);
        a.jmp(rax);
    }
    a.align(asmjit::AlignMode::kData, 8);
    a.bind(table);
    for (const Label &each : cases)
        is_absolute ? a.embedLabel(each) : a.embedLabelDelta(each, table, 4);
    a.bind(cases[0]);
    a.call(rdi);
    a.jmp(done);
    a.bind(cases[1]);
    a.push(rax);
    a.push(rax);
    a.call(rdi);
    a.add(rsp, 16);
    a.bind(done);
    a.pop(r15);
    a.ret();
    a.bind(cases[2]);
    a.mov(r15, rdi);
    a.call(rdi);
    a.mov(rax, r15);
    a.pop(r15);
    a.jmp(rax);
    a.check(3);
}

void jump_tables_inside_the_code(void **) {
    check_jump_table(true);
    check_jump_table(false);
}

void constants_and_text_between_functions(void **) {
    Code a;
    Label constant = a.newLabel(), text = a.newLabel();
    a.mov(rax, ptr(constant));
    a.lea(rcx, ptr(text));
    a.ret();
    a.bind(constant);
    a.embedUInt64(0xc35b5b5b5b5b5b5b); // pops and a return
    a.bind(text);
    a.embed("Push, pop and S", 15); // its last letter is push rbx
    size_t second = a.offset();
    a.push(rbp);
    a.mov(ebp, 1);
    a.call(rdi);
    a.pop(rbp);
    a.ret();
    a.check(1, second);
}

// One pops its argument and overwrites a register that its caller has saved. The other asks for the
// pc and moves its return address.
void subroutines_with_conventions_of_their_own(void **) {
    Code a;
    Label pops = a.newLabel(), moves = a.newLabel(), pc = a.newLabel();
    a.push(rbx);
    a.push(rdi);
    a.call(pops);
    a.call(pc);
    a.bind(pc);
    a.pop(rax);
    a.call(moves);
    a.pop(rbx);
    a.ret();
    a.bind(pops);
    a.mov(rbx, ptr(rsp, 8));
    a.call(rbx);
    a.ret(8);
    a.bind(moves);
    a.pop(rcx);
    a.inc(rax);
    a.push(rcx);
    a.ret();
    a.check(1);
}

void a_tail_call_that_moves_the_return_address(void **) {
    Code a;
    a.pop(rcx);
    a.inc(rsi);
    a.push(rcx);
    a.push(rdi);
    a.call(rdi);
    a.pop(rax);
    a.pop(rcx);
    a.jmp(rcx);
    a.check(1);
}

// Without a frame pointer, the handler works only if the pushed arguments are popped for it.
void a_handler_is_entered_with_its_frame(void **) {
    Code a;
    a.push(rbx);
    a.mov(ebx, 42);
    size_t try_start = a.offset();
    a.push(1);
    a.push(2);
    a.call(rdi);
    a.add(rsp, 16);
    a.xor_(eax, eax);
    a.pop(rbx);
    a.ret();
    size_t handler = a.offset();
    a.mov(rax, rbx);
    a.pop(rbx);
    a.ret();
    void *code = a.place();
    ju_code_entry entry = {};
    entry.offset = entry.try_end = handler;
    entry.kind = JU_ENTRY_LIKE;
    entry.like = try_start;
    ju_code_options options = {};
    options.entries = &entry;
    options.entry_count = 1;
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    ju_describe_code_with(builder, code, a.offset(), &options);
    ju_add_catch(builder, try_start, handler, handler, &typeid(int));
    ju_handle handle = 0;
    assert_int_equal(ju_register(builder, "catches", code, a.offset(), &handle), JU_OK);
    assert_int_equal(reinterpret_cast<long (*)(void (*)())>(code)([] { throw 1; }), 42);
    ju_deregister(handle);
    ju_builder_free(builder);
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(shrink_wrapping_with_epilogues_and_a_tail_call),
        cmocka_unit_test(saves_by_mov_in_the_red_zone_and_in_a_register),
        cmocka_unit_test(alloca_and_pushed_arguments),
        cmocka_unit_test(a_realigned_stack_with_alloca),
        cmocka_unit_test(a_probe_loop_and_a_probe_routine),
        cmocka_unit_test(calls_that_never_return),
        cmocka_unit_test(jump_tables_inside_the_code),
        cmocka_unit_test(constants_and_text_between_functions),
        cmocka_unit_test(subroutines_with_conventions_of_their_own),
        cmocka_unit_test(a_tail_call_that_moves_the_return_address),
        cmocka_unit_test(a_handler_is_entered_with_its_frame),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
