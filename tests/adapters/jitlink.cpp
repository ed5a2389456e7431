// Implements jitlink.h for the LLVM that it is compiled with.
#include "tests/adapters/jitlink.h"

#include "jitunwind/jitlink.hpp"

#include <llvm/ExecutionEngine/JITLink/EHFrameSupport.h>
#include <llvm/ExecutionEngine/Orc/LLJIT.h>
#include <llvm/ExecutionEngine/Orc/MapperJITLinkMemoryManager.h>
#if LLVM_VERSION_MAJOR >= 21
#include <llvm/ExecutionEngine/Orc/SelfExecutorProcessControl.h>
#endif

using namespace llvm;
using namespace llvm::orc;

namespace {

LLLazyJIT &jit_of(LLVMOrcLLJITRef jit) {
    return *static_cast<LLLazyJIT *>(reinterpret_cast<LLJIT *>(jit));
}

ObjectLinkingLayer &layer_of(LLJIT &jit) {
    return static_cast<ObjectLinkingLayer &>(jit.getObjLinkingLayer());
}

std::unique_ptr<ObjectLayer> create_layer(ExecutionSession &session, jitlink_setup setup) {
    auto layer =
        setup == JITLINK_SLABS
            ? std::make_unique<ObjectLinkingLayer>(
                  session,
                  cantFail(
                      MapperJITLinkMemoryManager::CreateWithMapper<InProcessMemoryMapper>(1 << 20)))
            : std::make_unique<ObjectLinkingLayer>(session);
    layer->addPlugin(std::make_unique<ju::JITLinkPlugin>());
#if LLVM_VERSION_MAJOR < 21 // Later, the JIT's default platform adds this.
    if (setup == JITLINK_LLVM_LAST)
        layer->addPlugin(std::make_unique<EHFrameRegistrationPlugin>(
            session, std::make_unique<jitlink::InProcessEHFrameRegistrar>()));
#endif
    return layer;
}

class Saboteur : public ObjectLinkingLayer::Plugin {
  public:
    explicit Saboteur(jitlink_stage stage) : stage_(stage) {}

    void modifyPassConfig(MaterializationResponsibility &, jitlink::LinkGraph &,
                          jitlink::PassConfiguration &passes) override {
        passes.PostFixupPasses.emplace_back([this](jitlink::LinkGraph &graph) {
            auto call =
                shared::WrapperFunctionCall::Create<shared::SPSArgList<shared::SPSExecutorAddr>>(
                    ExecutorAddr::fromPtr(&finalize), ExecutorAddr::fromPtr(this));
            graph.allocActions().push_back({cantFail(std::move(call)), {}});
            return reach(JITLINK_AFTER_FIXUPS);
        });
    }
    Error notifyEmitted(MaterializationResponsibility &) override {
        return reach(JITLINK_AFTER_EMITTING);
    }
    Error notifyFailed(MaterializationResponsibility &) override {
        return Error::success();
    }
    Error notifyRemovingResources(JITDylib &, ResourceKey) override {
        return Error::success();
    }
    void notifyTransferringResources(JITDylib &, ResourceKey, ResourceKey) override {}

  private:
    Error reach(jitlink_stage stage) {
        if (stage != stage_ || std::exchange(has_failed_, true))
            return Error::success();
        return unwrap(LLVMCreateStringError("sabotage"));
    }

    static decltype(shared::WrapperFunctionCall().run().release()) finalize(const char *data,
                                                                            size_t size) {
        return shared::WrapperFunction<shared::SPSError(shared::SPSExecutorAddr)>::handle(
                   data, size,
                   [](ExecutorAddr self) {
                       return self.toPtr<Saboteur *>()->reach(JITLINK_WHILE_FINALIZING);
                   })
            .release();
    }

    jitlink_stage stage_;
    bool has_failed_ = false;
};

// A remote executor's context is an address in the other process.
struct PretendedRemote : SelfExecutorProcessControl {
    static void apply(ExecutorProcessControl &control) {
        (control.*&PretendedRemote::JDI).JITDispatchContext = ExecutorAddr(0x1000);
    }
};

} // namespace

LLVMOrcLLJITRef jitlink_new(jitlink_setup setup) {
    LLLazyJITBuilder builder;
    bool has_own_layer =
        setup == JITLINK_LLVM_LAST || setup == JITLINK_ALONE || setup == JITLINK_SLABS;
    if (has_own_layer) {
        auto machine = cantFail(JITTargetMachineBuilder::detectHost());
        machine.setRelocationModel(Reloc::PIC_).setCodeModel(CodeModel::Small);
        builder.setJITTargetMachineBuilder(machine);
        builder.setObjectLinkingLayerCreator(
            [setup](ExecutionSession &session,
                    const auto &...) -> Expected<std::unique_ptr<ObjectLayer>> {
                return create_layer(session, setup);
            });
    }
    if (setup == JITLINK_ALONE)
        builder.setPlatformSetUp(setUpInactivePlatform);
    if (setup == JITLINK_THREADS)
        builder.setNumCompileThreads(4);
    std::unique_ptr<LLJIT> jit = cantFail(builder.create());
    if (!has_own_layer)
        layer_of(*jit).addPlugin(std::make_unique<ju::JITLinkPlugin>());
    if (setup == JITLINK_OTHER_PROCESS)
        PretendedRemote::apply(jit->getExecutionSession().getExecutorProcessControl());
    return reinterpret_cast<LLVMOrcLLJITRef>(jit.release());
}

void jitlink_add_lazily(LLVMOrcLLJITRef jit, LLVMOrcThreadSafeModuleRef module) {
    std::unique_ptr<ThreadSafeModule> owned(reinterpret_cast<ThreadSafeModule *>(module));
    cantFail(jit_of(jit).addLazyIRModule(std::move(*owned)));
}

void jitlink_fail_once(LLVMOrcLLJITRef jit, jitlink_stage stage) {
    layer_of(jit_of(jit)).addPlugin(std::make_unique<Saboteur>(stage));
}

void jitlink_add_stub(LLVMOrcLLJITRef jit, const char *name, const char *target) {
    LLJIT &owner = jit_of(jit);
    const Triple &triple = owner.getTargetTriple();
#if LLVM_VERSION_MAJOR >= 20
    auto graph = std::make_unique<jitlink::LinkGraph>(
        name, owner.getExecutionSession().getSymbolStringPool(), triple, SubtargetFeatures(),
        jitlink::getGenericEdgeKindName);
#else
    auto graph = std::make_unique<jitlink::LinkGraph>(
        name, triple, sizeof(void *), endianness::native, jitlink::getGenericEdgeKindName);
#endif
    auto &pointers = graph->createSection("__orc_stub_ptrs", MemProt::Read);
    auto &stubs = graph->createSection("__orc_stubs", MemProt::Read | MemProt::Exec);
    auto *callee = &graph->addExternalSymbol(target, 0, false);
#if LLVM_VERSION_MAJOR >= 20
    auto &pointer = jitlink::getAnonymousPointerCreator(triple)(*graph, pointers, callee, 0);
    auto &stub = jitlink::getPointerJumpStubCreator(triple)(*graph, stubs, pointer);
#else
    auto &pointer =
        cantFail(jitlink::getAnonymousPointerCreator(triple)(*graph, pointers, callee, 0));
    auto &stub = cantFail(jitlink::getPointerJumpStubCreator(triple)(*graph, stubs, pointer));
#endif
    graph->addDefinedSymbol(stub.getBlock(), 0, name, stub.getSize(), jitlink::Linkage::Strong,
                            jitlink::Scope::Default, true, false);
    cantFail(layer_of(owner).add(owner.getMainJITDylib(), std::move(graph)));
}
