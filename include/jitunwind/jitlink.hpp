// A plug-in for LLVM's JITLink that registers every function it links. It needs C++17 and LLVM 19
// or later. Link jitunwind-orc and your own LLVM. See docs/orc.md.
//
//     layer.addPlugin(std::make_unique<ju::JITLinkPlugin>());
#ifndef JITUNWIND_JITLINK_HPP
#define JITUNWIND_JITLINK_HPP

#include "import.h"
#include "orc.h"
#include "tools.h"

#include <llvm/Config/llvm-config.h>
#include <llvm/ExecutionEngine/Orc/ObjectLinkingLayer.h>

#include <algorithm>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

namespace ju {
namespace detail {

// One object, from the start of its link until its memory is freed.
//
// It is registered and withdrawn by a pair of allocation actions, which the memory manager runs
// when it finalizes and frees the memory. So whatever frees the code withdraws it first: the
// removal of a tracker that it was transferred to, the end of the session, or a later failure of
// the link.
class Link : public std::enable_shared_from_this<Link> {
  public:
    using Graph = llvm::jitlink::LinkGraph;

    Link(Graph &graph, llvm::StringRef object)
        : link_(ju_orc_link_new(object.data(), object.size()), ju_orc_link_free) {
        // At this point there is a block for each section, whose contents are still in the object.
        for (const Block *block : graph.blocks()) {
            if (block->isZeroFill())
                continue;
            uintptr_t offset = reinterpret_cast<uintptr_t>(block->getContent().data()) -
                               reinterpret_cast<uintptr_t>(object.data());
            if (offset < object.size() && block->getSection().getName() != eh_frame_name)
                file_offsets_[block] = offset;
        }
    }

    // JITLink drops a local symbol that no relocation uses, although its code stays.
    static void keep_local_names(Graph &graph) {
        for (Symbol *symbol : graph.defined_symbols())
            if (symbol->isCallable() && symbol->getScope() == llvm::jitlink::Scope::Local)
                symbol->getBlock().addEdge(Edge::KeepAlive, 0, *symbol, 0);
    }

    void pad_for_perf(Graph &graph) {
        is_perf_padded_ = (ju_enabled_tools() & JU_TOOL_JITDUMP) != 0;
        if (!is_perf_padded_)
            return;
        // A function without an FDE is described by us, in about the size of the smallest one.
        constexpr size_t small_fde = 16;
        llvm::DenseMap<const Block *, size_t> fde_bytes;
        for (const Symbol *symbol : graph.defined_symbols())
            fde_bytes[&symbol->getBlock()] += symbol->isCallable() ? small_fde : 0;
        for (Block *block : graph.blocks()) {
            if (!is_code(*block) || block->isZeroFill())
                continue;
            // JITLink has made each FDE a block, which an edge from its code keeps alive.
            size_t bytes = fde_bytes.lookup(block);
            for (const Edge &edge : block->edges())
                if (const Block *target = target_of(edge))
                    bytes +=
                        target->getSection().getName() == eh_frame_name ? target->getSize() : 0;
            llvm::ArrayRef<char> code = block->getContent();
            auto &padded = padded_code_.emplace_back(code.size() + ju_import_perf_padding(bytes));
            std::copy(code.begin(), code.end(), padded.begin());
            block->setMutableContent(padded);
        }
    }

    void finish(Graph &graph) {
        place_sections(graph);
        for (Symbol *symbol : graph.defined_symbols())
            if (symbol->isCallable() && is_code(symbol->getBlock()))
                add_function(*symbol);
        take_eh_frame(graph);
        file_offsets_ = decltype(file_offsets_)();
        padded_code_.clear(); // The memory manager has copied it.
        // Ours go first, since the other actions may run the code.
        graph.allocActions().insert(graph.allocActions().begin(),
                                    {action<&Link::publish>(), action<&Link::withdraw>()});
    }

  private:
    using Address = llvm::orc::ExecutorAddr;
    using Block = llvm::jitlink::Block;
    using Edge = llvm::jitlink::Edge;
    using Section = llvm::jitlink::Section;
    using Symbol = llvm::jitlink::Symbol;

    static constexpr const char *eh_frame_name = ".eh_frame";

    static bool is_code(const Block &block) {
        return (static_cast<unsigned>(block.getSection().getMemProt()) &
                static_cast<unsigned>(llvm::orc::MemProt::Exec)) != 0;
    }

    static const Block *target_of(const Edge &edge) {
        return edge.getTarget().isDefined() ? &edge.getTarget().getBlock() : nullptr;
    }

    static std::string name_of(const Symbol &symbol) {
#if LLVM_VERSION_MAJOR >= 20
        return symbol.hasName() ? (*symbol.getName()).str() : std::string();
#else
        return symbol.getName().str();
#endif
    }

    // If the block is one of JITLink's stubs, returns the pointer that it jumps through.
    static const Block *pointer_of_stub(const Block &block) {
        llvm::StringRef section = block.getSection().getName();
        if (section != "$__STUBS" && section != "__orc_stubs")
            return nullptr;
        for (const Edge &edge : block.edges())
            if (const Block *target = target_of(edge); target && !is_code(*target))
                return target;
        return nullptr;
    }

    void add_function(const Symbol &symbol) {
        std::string name = name_of(symbol);
        const Block *pointer = pointer_of_stub(symbol.getBlock());
        if (pointer && name.empty() && !pointer->edges_empty())
            name = name_of(pointer->edges().begin()->getTarget()) + "@plt";
        bool is_local = symbol.getScope() == llvm::jitlink::Scope::Local;
        if (!name.empty())
            ju_orc_link_add_function(link_.get(), name.c_str(), symbol.getAddress().getValue(),
                                     symbol.getSize(),
                                     (is_local ? JU_ORC_LOCAL : 0) | (pointer ? JU_ORC_STUB : 0));
    }

    void place_sections(Graph &graph) {
        for (const Block *block : graph.blocks()) {
            uint64_t address = block->getAddress().getValue();
            if (size_t offset = file_offsets_.lookup(block))
                ju_orc_link_place_section(link_.get(), offset, nullptr, address);
            else if (block->isZeroFill())
                ju_orc_link_place_section(link_.get(), 0,
                                          block->getSection().getName().str().c_str(), address);
        }
    }

    // LLVM's own registration looks for .eh_frame by name after this, and finds nothing. If both of
    // us registered it, libgcc 13 and later would abort when the second copy is removed.
    void take_eh_frame(Graph &graph) {
        Section *section = graph.findSectionByName(eh_frame_name);
        if (!section)
            return;
        eh_frame_ = llvm::jitlink::SectionRange(*section).getRange();
        ju_orc_link_place_section(link_.get(), 0, eh_frame_name, eh_frame_.Start.getValue());
        graph.mergeSections(graph.createSection(".jitunwind.eh_frame", section->getMemProt()),
                            *section);
    }

    llvm::Error publish() {
        llvm::Error error = llvm::unwrap(ju_orc_link_register(
            link_.get(), eh_frame_.Start.getValue(), eh_frame_.size(), is_perf_padded_));
        if (!error)
            self_ = shared_from_this();
        return error;
    }

    llvm::Error withdraw() {
        std::shared_ptr<Link> last_owner = std::move(self_);
        link_.reset();
        return llvm::Error::success();
    }

    template <llvm::Error (Link::*method)()> static auto run_action(const char *data, size_t size) {
        namespace shared = llvm::orc::shared;
        return shared::WrapperFunction<shared::SPSError(shared::SPSExecutorAddr)>::handle(
                   data, size, [](Address link) { return (link.toPtr<Link *>()->*method)(); })
            .release();
    }

    template <llvm::Error (Link::*method)()> llvm::orc::shared::WrapperFunctionCall action() {
        namespace shared = llvm::orc::shared;
        return llvm::cantFail(
            shared::WrapperFunctionCall::Create<shared::SPSArgList<shared::SPSExecutorAddr>>(
                Address::fromPtr(&run_action<method>), Address::fromPtr(this)));
    }

    std::unique_ptr<ju_orc_link, void (*)(ju_orc_link *)> link_;
    llvm::DenseMap<const Block *, size_t> file_offsets_;
    llvm::orc::ExecutorAddrRange eh_frame_;
    std::vector<std::vector<char>> padded_code_;
    bool is_perf_padded_ = false;
    std::shared_ptr<Link>
        self_; // The link's passes own it at first, and this does once registered.
};

} // namespace detail

// Registers each object's functions and stubs, with their names, clauses and source locations, for
// as long as their memory lasts. It takes the place of LLVM's own frame registration, which may be
// on or off. If registration fails, so does the link. The code must run in this process.
// Threads: any. Signals: unsafe.
class JITLinkPlugin : public llvm::orc::ObjectLinkingLayer::Plugin {
    using Graph = llvm::jitlink::LinkGraph;
    using Responsibility = llvm::orc::MaterializationResponsibility;

  public:
    void notifyMaterializing(Responsibility &responsibility, Graph &,
                             llvm::jitlink::JITLinkContext &,
                             llvm::MemoryBufferRef object) override {
        std::lock_guard<std::mutex> guard(mutex_);
        objects_[&responsibility] = object.getBuffer();
    }

    void modifyPassConfig(Responsibility &responsibility, Graph &graph,
                          llvm::jitlink::PassConfiguration &passes) override {
        llvm::StringRef object = take_object(responsibility);
        if (!runs_here(responsibility.getExecutionSession().getExecutorProcessControl())) {
            passes.PrePrunePasses.emplace_back([](Graph &) {
                return llvm::unwrap(LLVMCreateStringError(
                    "jitunwind: ju::JITLinkPlugin cannot register code for another process"));
            });
            return;
        }
        auto link = std::make_shared<detail::Link>(graph, object);
        passes.PrePrunePasses.push_back(as_pass(&detail::Link::keep_local_names));
        passes.PostPrunePasses.push_back(as_pass([link](Graph &g) { link->pad_for_perf(g); }));
        // This must come before the pass of LLVM's registration, whichever plug-in was added first.
        passes.PostFixupPasses.insert(passes.PostFixupPasses.begin(),
                                      as_pass([link](Graph &g) { link->finish(g); }));
    }

    llvm::Error notifyFailed(Responsibility &responsibility) override {
        take_object(responsibility);
        return llvm::Error::success();
    }

    // A registration belongs to its memory, so there is nothing to do for resources.
    llvm::Error notifyRemovingResources(llvm::orc::JITDylib &, llvm::orc::ResourceKey) override {
        return llvm::Error::success();
    }
    void notifyTransferringResources(llvm::orc::JITDylib &, llvm::orc::ResourceKey,
                                     llvm::orc::ResourceKey) override {}

  private:
    template <typename Step> static llvm::jitlink::LinkGraphPassFunction as_pass(const Step &step) {
        return [step](Graph &graph) -> llvm::Error {
            step(graph);
            return llvm::Error::success();
        };
    }

    // An executor in this process has its controller as the context of calls back to the JIT, or
    // has no such calls. Testing its class instead would need an LLVM that was built with RTTI.
    static bool runs_here(llvm::orc::ExecutorProcessControl &control) {
        llvm::orc::ExecutorAddr context = control.getJITDispatchInfo().JITDispatchContext;
        return !context || context == llvm::orc::ExecutorAddr::fromPtr(&control);
    }

    llvm::StringRef take_object(Responsibility &responsibility) {
        std::lock_guard<std::mutex> guard(mutex_);
        llvm::StringRef object = objects_.lookup(&responsibility);
        objects_.erase(&responsibility);
        return object;
    }

    std::mutex mutex_;
    // The object file of each link, from notifyMaterializing until modifyPassConfig.
    llvm::DenseMap<Responsibility *, llvm::StringRef> objects_;
};

} // namespace ju

#endif
