// Each shape that an AArch64 frame can have, stopped at each instruction.
#include "tests/infer/assembled.h"

#include <asmjit/arm/a64assembler.h>

#include <cstdlib>

namespace {

using namespace asmjit::a64;
using asmjit::Label;
using Code = Assembled<Assembler>;

void shrink_wrapping_with_epilogues_and_a_tail_call(void **) {
    Code a;
    Label plain = a.newLabel();
    a.stp(x29, x30, ptr_pre(sp, -48));
    a.mov(x29, sp);
    a.cbz(x1, plain);
    a.stp(x19, x20, ptr(sp, 16));
    a.stp(d8, d15, ptr(sp, 32));
    a.mov(x19, x0);
    a.fmov(d8, x0);
    a.movi(v15.b16(), 1);
    a.blr(x0);
    a.mov(x16, x19);
    a.ldp(x19, x20, ptr(sp, 16));
    a.ldp(d8, d15, ptr(sp, 32));
    a.ldp(x29, x30, ptr_post(sp, 48));
    a.br(x16);
    a.bind(plain);
    a.blr(x0);
    a.ldp(x29, x30, ptr_post(sp, 48));
    a.ret(x30);
    a.check(2);
}

void signed_return_addresses(void **) {
    enum : uint32_t {
        PACIASP = 0xd503233f,
        AUTIASP = 0xd50323bf,
        PACIBSP = 0xd503237f,
        RETAB = 0xd65f0fff
    };
    for (bool key_b : {false, true}) {
        Code a;
        a.embedUInt32(key_b ? PACIBSP : PACIASP);
        a.str(x30, ptr_pre(sp, -16));
        a.blr(x0);
        a.ldr(x30, ptr_post(sp, 16));
        a.embedUInt32(key_b ? RETAB : AUTIASP);
        a.ret(x30);
        a.check(1);
    }
}

void alloca_in_a_realigned_stack(void **) {
    Code a;
    a.sub(sp, sp, 32);
    a.stp(x29, x30, ptr(sp, 16));
    a.add(x29, sp, 16);
    a.stur(x28, ptr(x29, -8));
    a.sub(x9, sp, 64);
    a.and_(sp, x9, -64);
    a.lsl(x28, x1, 4);
    a.sub(sp, sp, x28);
    a.blr(x0);
    a.ldur(x28, ptr(x29, -8));
    a.sub(sp, x29, 16);
    a.ldp(x29, x30, ptr(sp, 16));
    a.add(sp, sp, 32);
    a.ret(x30);
    a.check(2);
}

void a_probe_loop_and_a_size_in_a_register(void **) {
    Code a;
    a.sub(x9, sp, 0x4000);
    Label loop = a.here();
    a.sub(sp, sp, 0x1000);
    a.str(xzr, ptr(sp));
    a.cmp(sp, x9);
    a.b_ne(loop);
    a.movz(x12, 0x10);
    a.movk(x12, 1, 16);
    a.sub(sp, sp, x12);
    a.mov(x15, x30);
    a.mov(x30, 0);
    a.add(x9, sp, 8);
    a.str(x15, ptr(x9));
    a.blr(x0);
    a.ldr(x30, ptr(sp, 8));
    a.add(sp, sp, 0x14000);
    a.add(sp, sp, 0x10);
    a.ret(x30);
    a.check(1);
}

void a_jump_table_a_constant_and_a_call_that_never_returns(void **) {
    Code a;
    Label table = a.newLabel(), constant = a.newLabel(), done = a.newLabel();
    Label cases[] = {a.newLabel(), a.newLabel(), a.newLabel()};
    a.stp(x19, x30, ptr_pre(sp, -16));
    a.adr(x19, table);
    a.ldrsw(x9, ptr(x19, x1, lsl(2)));
    a.add(x9, x9, x19);
    a.br(x9);
    a.bind(table);
    for (const Label &each : cases)
        a.embedLabelDelta(each, table, 4);
    a.bind(cases[0]);
    a.blr(x0);
    a.b(done);
    a.bind(cases[1]);
    a.blr(x0);
    a.bind(done);
    a.ldp(x19, x30, ptr_post(sp, 16));
    a.ret(x30);
    a.bind(constant);
    a.embedUInt64(reinterpret_cast<uintptr_t>(abort));
    a.bind(cases[2]);
    a.ldr(x9, ptr(constant));
    a.blr(x9);
    size_t second = a.offset();
    a.sub(sp, sp, 32);
    a.str(x30, ptr(sp, 8));
    a.blr(x0);
    a.ldr(x30, ptr(sp, 8));
    a.add(sp, sp, 32);
    a.ret(x30);
    void *code = a.place();
    check_inferred(code, a.holder.codeSize(), 2);
    check_inferred(code, a.holder.codeSize(), 1, second);
}

// One has a frame of its own, and the other keeps its return address in its caller's.
void subroutines(void **) {
    Code a;
    Label framed = a.newLabel(), borrows = a.newLabel();
    a.stp(x19, x30, ptr_pre(sp, -32));
    a.mov(x19, x0);
    a.bl(framed);
    a.bl(borrows);
    a.ldp(x19, x30, ptr_post(sp, 32));
    a.ret(x30);
    a.bind(framed);
    a.str(x30, ptr_pre(sp, -16));
    a.blr(x19);
    a.ldr(x30, ptr_post(sp, 16));
    a.ret(x30);
    a.bind(borrows);
    a.str(x30, ptr(sp, 16));
    a.blr(x19);
    a.ldr(x30, ptr(sp, 16));
    a.ret(x30);
    a.check(1);
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(shrink_wrapping_with_epilogues_and_a_tail_call),
        cmocka_unit_test(signed_return_addresses),
        cmocka_unit_test(alloca_in_a_realigned_stack),
        cmocka_unit_test(a_probe_loop_and_a_size_in_a_register),
        cmocka_unit_test(a_jump_table_a_constant_and_a_call_that_never_returns),
        cmocka_unit_test(subroutines),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
