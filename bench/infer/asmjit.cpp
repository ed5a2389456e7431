// Inferring the rules of a function from asmjit's Compiler, and generating it. Both figures are for
// each byte of code.
//
//     size=N  about so many bytes of arithmetic, branches, loops and calls
#include "bench/harness/worker.h"
#include "bench/infer/heap.h"

#include <asmjit/x86.h>
#include <jitunwind/infer.h>

#include <vector>

namespace {

using namespace asmjit;

size_t statements;
CodeHolder code;
x86::Compiler compiler; // Reusing both is asmjit's fastest way.
std::vector<uint8_t> bytes;
ju_builder *builder;

void add_statement(size_t number, const x86::Gp &callee, const x86::Gp &memory, const x86::Gp &a,
                   const x86::Gp &b) {
    Label label = compiler.newLabel();
    auto slot = x86::qword_ptr(memory, static_cast<int32_t>(number % 64 * 8));
    if (number % 4 == 3) {
        InvokeNode *call = nullptr;
        compiler.invoke(&call, callee, FuncSignatureT<long, long, long>());
        call->setArg(0, a);
        call->setArg(1, b);
        call->setRet(0, a);
    } else if (number % 8 == 2) {
        compiler.bind(label);
        compiler.add(b, slot);
        compiler.dec(a);
        compiler.jnz(label);
    } else {
        compiler.add(a, slot);
        compiler.imul(b, a, number);
        compiler.cmp(a, b);
        compiler.jl(label);
        compiler.mov(slot, b);
        compiler.bind(label);
    }
}

void generate(size_t rounds) {
    while (rounds--) {
        code.reset();
        code.init(Environment(Arch::kX64, SubArch::kUnknown, Vendor::kUnknown, Platform::kLinux));
        code.attach(&compiler);
        FuncNode *function = compiler.addFunc(FuncSignatureT<long, void *, void *, long>());
        x86::Gp values[8];
        for (x86::Gp &value : values)
            value = compiler.newInt64();
        for (size_t i = 0; i < 3; i++)
            function->setArg(i, values[i]);
        for (size_t i = 3; i < 8; i++)
            compiler.mov(values[i], values[2]);
        for (size_t i = 0; i < statements; i++)
            add_statement(i, values[0], values[1], values[2 + i % 6], values[2 + (i + 1) % 6]);
        compiler.ret(values[2]);
        compiler.endFunc();
        BENCH_CHECK(compiler.finalize() == kErrorOk);
    }
}

void describe(size_t rounds) {
    while (rounds--) {
        ju_builder_reset(builder);
        BENCH_OK(ju_describe_code(builder, bytes.data(), bytes.size()));
    }
}

template <void (*run)(size_t)> double time_each_byte() {
    return bench_time(run) / static_cast<double>(bytes.size());
}

} // namespace

int main(int argc, char **argv) {
    bench_start(argc, argv);
    keep_large_blocks();
    statements = bench_number("size", 1000) / 20;
    generate(1);
    const CodeBuffer &buffer = code.textSection()->buffer();
    bytes.assign(buffer.begin(), buffer.end());
    builder = ju_builder_new(JU_ARCH_X86_64);
    const bench_measure measures[] = {
        {"describe", time_each_byte<describe>}, {"generate", time_each_byte<generate>}, {}};
    return bench_serve(measures);
}
