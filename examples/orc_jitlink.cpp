// Adds jitunwind to an LLJIT that links with JITLink. One addPlugin line puts every function in
// jitunwind's table, and the module's debug info becomes files, lines and inlined calls.
#include <jitunwind/jitlink.hpp>
#include <jitunwind/jitunwind.h>

#include <llvm/AsmParser/Parser.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/Support/SourceMgr.h>
#include <llvm/Support/TargetSelect.h>

namespace {

// `total` has inlined a call of `price` on its line 12, and `price` calls back on its line 3.
const char program[] = R"(
define i32 @total(ptr %callback) uwtable !dbg !4 {
  %price = call i32 %callback(), !dbg !6
  %sum = add i32 %price, 1, !dbg !7
  ret i32 %sum, !dbg !7
}
!llvm.module.flags = !{!0}
!llvm.dbg.cu = !{!1}
!0 = !{i32 2, !"Debug Info Version", i32 3}
!1 = distinct !DICompileUnit(language: DW_LANG_C, file: !2, emissionKind: LineTablesOnly)
!2 = !DIFile(filename: "shop.toy", directory: "")
!3 = !DISubroutineType(types: !{})
!4 = distinct !DISubprogram(name: "total", file: !2, line: 10, type: !3, unit: !1)
!5 = distinct !DISubprogram(name: "price", file: !2, line: 1, type: !3, unit: !1)
!6 = !DILocation(line: 3, scope: !5, inlinedAt: !7)
!7 = !DILocation(line: 12, scope: !4)
)";

// Prints the stack, and returns whether its caller is known.
int report() {
    void *pcs[8];
    ju_print_backtrace(1, pcs, ju_backtrace(pcs, 8), false);
    ju_function caller;
    return ju_lookup(ju_return_pc(__builtin_return_address(0)), &caller);
}

} // namespace

int main() {
    using namespace llvm::orc;
    llvm::InitializeNativeTarget();
    llvm::InitializeNativeTargetAsmPrinter();
    llvm::ExitOnError check;

    std::unique_ptr<LLJIT> jit = check(LLJITBuilder().create());
    auto &layer = llvm::cast<ObjectLinkingLayer>(jit->getObjLinkingLayer());
    layer.addPlugin(std::make_unique<ju::JITLinkPlugin>());

    auto context = std::make_unique<llvm::LLVMContext>();
    llvm::SMDiagnostic error;
    std::unique_ptr<llvm::Module> module = llvm::parseAssemblyString(program, error, *context);
    if (!module) {
        error.print("program", llvm::errs());
        return 1;
    }
    check(jit->addIRModule(ThreadSafeModule(std::move(module), std::move(context))));
    auto *total = check(jit->lookup("total")).toPtr<int(int (*)())>();
    return total(report) == 2 ? 0 : 1;
}
