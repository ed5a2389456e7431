// The code of four real generators, each registered with one call.
#include "tests/infer/running.h"

#define PCRE2_CODE_UNIT_WIDTH 8
#include <libtcc.h>
#include <pcre2.h>
#include <sys/mman.h>

#ifdef GENERATES_X86
#include <asmjit/x86.h>
#include <xbyak/xbyak_util.h>
namespace cpu = asmjit::x86;
#else
#include <asmjit/arm/a64compiler.h>
#include <asmjit/core.h>
namespace cpu = asmjit::a64;
#endif

#include <cstring>

namespace {

// ---- PCRE2, whose sljit has no frame pointer, and subroutines that take their return addresses.

void check_pattern(const char *pattern, uint32_t options, const char *subject) {
    int error = 0;
    size_t offset = 0, size = 0;
    pcre2_code *compiled = pcre2_compile(reinterpret_cast<PCRE2_SPTR>(pattern),
                                         PCRE2_ZERO_TERMINATED, options, &error, &offset, nullptr);
    assert_non_null(compiled);
    assert_int_equal(pcre2_jit_compile(compiled, PCRE2_JIT_COMPLETE), 0);
    assert_int_equal(pcre2_pattern_info(compiled, PCRE2_INFO_JITSIZE, &size), 0);
    // No call gives the address. A pattern's fifth word leads to its functions.
    void *code = reinterpret_cast<void ***>(compiled)[4][0];
    pcre2_match_data *match = pcre2_match_data_create_from_pattern(compiled, nullptr);
    pcre2_match_context *context = pcre2_match_context_create(nullptr);
    pcre2_set_callout(
        context, [](pcre2_callout_block *, void *) { return static_cast<int>(visit()); }, nullptr);
    check_inferred(code, size, [&] {
        assert_true(pcre2_jit_match(compiled, reinterpret_cast<PCRE2_SPTR>(subject),
                                    strlen(subject), 0, 0, match, context) > 0);
    });
    pcre2_match_context_free(context);
    pcre2_match_data_free(match);
    pcre2_code_free(compiled);
}

void pcre2_calls_out(void **) {
    check_pattern("a+(?C1)b", 0, "xaaab");
}

void pcre2_uses_its_subroutines(void **) {
    check_pattern(R"(\b(\w+)\s+(?C1)\1\b\R\X\p{Lu}\h*\v?)", PCRE2_UTF | PCRE2_UCP | PCRE2_CASELESS,
                  "so \u00e9t\u00e9 \u00c9T\u00c9\r\ne\u0301Z ");
}

void pcre2_calls_out_from_a_recursion(void **) {
    check_pattern(R"(^(\((?:[^()]++(?C1)|(?1))*\))$)", 0, "(((a)b)(c))");
}

void pcre2_backtracks_through_verbs_and_lookarounds(void **) {
    check_pattern(
        R"((?:a(*THEN)x|(?<=^)(?=a)(a|b|c|d|e|f){1,3}?(?C1)(*MARK:m))(?>c+)(?!d)(?(1)e|f))", 0,
        "abcce");
}

void pcre2_leaves_dead_code(void **) {
    check_pattern("(?C1)b+", PCRE2_UTF | PCRE2_MATCH_INVALID_UTF, "abb");
    check_pattern("(?C1)(*ACCEPT)a(?:ab)*", 0, "a");
}

// ---- asmjit's Compiler, which writes its prologues out of sight.

// It keeps more values across a call than there are registers, and loads a constant.
asmjit::FuncNode *add_function(cpu::Compiler &compiler, asmjit::FuncNode *callee,
                               uint32_t alignment, bool has_frame_pointer) {
    using namespace asmjit;
    FuncNode *function = compiler.addFunc(FuncSignatureT<long, void *, long>());
    if (has_frame_pointer)
        function->frame().setPreservedFP();
    cpu::Gp target = compiler.newIntPtr(), sum = compiler.newInt64(), values[20];
    function->setArg(0, target);
    function->setArg(1, sum);
    cpu::Mem local = compiler.newStack(64, alignment);
    cpu::Mem constant = compiler.newInt64Const(ConstPoolScope::kLocal, 0x53c35d5f5e415c41);
    for (cpu::Gp &value : values) {
        value = compiler.newInt64();
#ifdef GENERATES_X86
        compiler.mov(value, constant);
        compiler.mov(local, value);
#else
        compiler.ldr(value, constant);
        compiler.str(value, local);
#endif
    }
    InvokeNode *call = nullptr;
    FuncSignatureT<long, void *, long> signature;
#ifdef GENERATES_X86
    if (callee)
        compiler.invoke(&call, callee->label(), signature);
    else
        compiler.invoke(&call, target, signature);
#else
    cpu::Gp address = target;
    if (callee)
        compiler.adr(address = compiler.newIntPtr(), callee->label());
    compiler.invoke(&call, address, signature);
#endif
    call->setArg(0, target);
    call->setArg(1, sum);
    for (const cpu::Gp &value : values)
#ifdef GENERATES_X86
        compiler.add(sum, value);
#else
        compiler.add(sum, sum, value);
#endif
    compiler.ret(sum);
    compiler.endFunc();
    return function;
}

// The function that is run comes second, after constants, and nothing in the code refers to it.
void check_compiler(uint32_t alignment, bool has_frame_pointer) {
    asmjit::JitRuntime runtime;
    asmjit::CodeHolder code;
    code.init(runtime.environment());
    cpu::Compiler compiler(&code);
    asmjit::FuncNode *inner = add_function(compiler, nullptr, alignment, has_frame_pointer);
    asmjit::Label outer = add_function(compiler, inner, alignment, has_frame_pointer)->label();
    assert_int_equal(compiler.finalize(), asmjit::kErrorOk);
    void *start = nullptr;
    assert_int_equal(runtime.add(&start, &code), asmjit::kErrorOk);
    check_inferred(start, code.codeSize(), 1, code.labelOffsetFromBase(outer));
}

void asmjit_compiles_plain_frames(void **) {
    check_compiler(8, false);
    check_compiler(8, true);
}

#ifdef GENERATES_X86
void asmjit_realigns_the_stack(void **) {
    check_compiler(64, false);
    check_compiler(64, true);
}

// ---- Xbyak, which is for x86 alone.

void xbyak_makes_a_stack_frame(void **) {
    Xbyak::CodeGenerator generator;
    {
        Xbyak::util::StackFrame frame(&generator, 2, 10, 40);
        for (int i = 0; i < 10; i++)
            generator.mov(frame.t[i], frame.p[0]);
        generator.call(frame.t[9]);
    }
    check_inferred(generator.getCode<uint8_t *>(), generator.getSize(), 1);
}
#endif

// ---- libtcc, whose memory holds several functions, linkage stubs and data.

const char program[] = R"(
    static const char text[] = "SUPER [\\]^_ text";
    static double scale = 2.5;
    int counts[] = {1, 2, 0xc3, 0x5dc3};
    long labs(long);
    static long many(long (*visit)(void), long a, long b, long c, long d, long e, long f, long g,
                     long h, long i) {
        return visit() + a + i + text[a];
    }
    static long recurse(long (*visit)(void), long n) {
        return n ? recurse(visit, n - 1) + 1 : many(visit, 1, 2, 3, 4, 5, 6, 7, 8, 9);
    }
    long unused(long n) { return n * scale; }
    long entry(long (*visit)(void), long path) {
        static void *labels[] = {&&first, &&second};
        char buffer[labs(path) + 100];
        buffer[path] = counts[path];
        switch (path) {
        case 0: return visit() + buffer[0];
        case 1: return recurse(visit, 3);
        default: goto *labels[path - 2];
        }
    first:
        return visit() * scale;
    second:
        return visit() + 1;
    })";

void tcc_compiles_a_program(void **) {
    TCCState *state = tcc_new();
    tcc_set_options(state, "-nostdlib");
    tcc_set_output_type(state, TCC_OUTPUT_MEMORY);
    assert_int_equal(tcc_compile_string(state, program), 0);
    tcc_add_symbol(state, "labs", reinterpret_cast<void *>(static_cast<long (*)(long)>(labs)));
    size_t size = tcc_relocate(state, nullptr);
    auto *memory = static_cast<char *>(mmap(nullptr, size, PROT_READ | PROT_WRITE | PROT_EXEC,
                                            MAP_PRIVATE | MAP_ANONYMOUS, -1, 0));
    assert_int_equal(tcc_relocate(state, memory), 0);
    check_inferred(memory, size, 4, static_cast<char *>(tcc_get_symbol(state, "entry")) - memory);
    tcc_delete(state);
    munmap(memory, size);
}

} // namespace

int main() {
    const CMUnitTest tests[] = {
        cmocka_unit_test(pcre2_calls_out),
        cmocka_unit_test(pcre2_uses_its_subroutines),
        cmocka_unit_test(pcre2_calls_out_from_a_recursion),
        cmocka_unit_test(pcre2_backtracks_through_verbs_and_lookarounds),
        cmocka_unit_test(pcre2_leaves_dead_code),
        cmocka_unit_test(asmjit_compiles_plain_frames),
#ifdef GENERATES_X86
        cmocka_unit_test(asmjit_realigns_the_stack),
        cmocka_unit_test(xbyak_makes_a_stack_frame),
#endif
        cmocka_unit_test(tcc_compiles_a_program),
    };
    return cmocka_run_group_tests(tests, nullptr, nullptr);
}
