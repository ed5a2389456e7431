// Exceptions, gdb and perf for an x86-64 function built with asmjit.
//
//     JITUNWIND=gdb gdb -ex 'break visit' -ex run -ex backtrace examples/asmjit
//     JITUNWIND=jitdump perf record -k 1 --call-graph dwarf examples/asmjit 300000000
//     perf inject --jit -i perf.data -o perf.jit.data && perf report -i perf.jit.data
#include <asmjit/x86.h>
#include <jitunwind/jitunwind.h>

#include <cstdio>
#include <cstdlib>
#include <typeinfo>

namespace x86 = asmjit::x86;

using Visitor = void (*)(long);
using CountDown = long (*)(long, Visitor);

// long count_down(long n, Visitor visit) {
//     try { do visit(n); while (--n); } catch (long) {}
//     return n;
// }
static void generate(x86::Assembler &a, ju_builder *b) {
    ju_set_source_file(b, __FILE__); // debuggers step through this generator
    ju_add_line(b, a.offset(), __LINE__ + 1);
    a.push(x86::rbx);
    ju_emit_push(b, a.offset(), JU_X64_RBX);
    a.push(x86::r12);
    ju_emit_push(b, a.offset(), JU_X64_R12);
    a.sub(x86::rsp, 8);
    ju_emit_adjust_stack(b, a.offset(), -8);
    a.mov(x86::rbx, x86::rdi);
    a.mov(x86::r12, x86::rsi);

    asmjit::Label loop = a.newLabel();
    size_t try_start = a.offset();
    a.bind(loop);
    a.mov(x86::rdi, x86::rbx);
    ju_add_line(b, a.offset(), __LINE__ + 1);
    a.call(x86::r12);
    a.dec(x86::rbx);
    a.jnz(loop);
    ju_add_catch(b, try_start, a.offset(), a.offset(), &typeid(long));

    ju_add_line(b, a.offset(), __LINE__ + 1);
    a.mov(x86::rax, x86::rbx);
    a.add(x86::rsp, 8);
    ju_emit_adjust_stack(b, a.offset(), 8);
    a.pop(x86::r12);
    ju_emit_pop(b, a.offset(), JU_X64_R12);
    a.pop(x86::rbx);
    ju_emit_pop(b, a.offset(), JU_X64_RBX);
    a.ret();
}

static void visit(long n) {
    if (n == 7)
        throw n;
    if (n == 3)
        throw "three";
}

int main(int argc, char **argv) {
    asmjit::JitRuntime runtime;
    asmjit::CodeHolder code;
    code.init(runtime.environment());
    x86::Assembler assembler(&code);
    ju_builder *builder = ju_builder_new(JU_ARCH_HOST);
    generate(assembler, builder);

    size_t size = code.codeSize();
    assembler.embedUInt8(0xcc, ju_perf_padding(builder));
    CountDown count_down;
    if (runtime.add(&count_down, &code) != asmjit::kErrorOk)
        return 1;
    ju_handle handle;
    if (ju_register(builder, "count_down", (void *)count_down, size, &handle) != JU_OK) {
        std::fprintf(stderr, "%s\n", ju_error_message());
        return 1;
    }
    ju_builder_free(builder);

    long stopped = count_down(argc > 1 ? std::strtol(argv[1], nullptr, 10) : 10, visit);
    std::printf("the generated catch stopped the loop at %ld\n", stopped);
    bool passed_through = false;
    try {
        count_down(5, visit);
    } catch (const char *text) {
        std::printf("\"%s\" passed through the generated frame to main\n", text);
        passed_through = true;
    }

    ju_deregister(handle);
    runtime.release(count_down);
    return stopped == 7 && passed_through ? 0 : 1;
}
