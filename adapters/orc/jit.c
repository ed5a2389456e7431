/* ju_orc_create_lljit: an LLJIT that links with RuntimeDyld, into memory that we allocate.
 *
 * LLVM's C interface shows us an object twice. The object transform gets its bytes. The memory
 * manager, which LLVM creates next on the same thread, chooses its sections' addresses. The links
 * of several objects can interleave, even on one thread, so each object has its own state. */
#include "jitunwind/orc.h"

#include "adapters/orc/error.h"
#include "adapters/orc/memory.h"
#include "adapters/orc/publish.h"
#include "jitunwind/tools.h"

#include <errno.h>
#include <llvm-c/Core.h>
#include <llvm-c/ExecutionEngine.h>
#include <stdlib.h>
#include <string.h>

/* LLVM 14 and 15 lack this function, so it is declared here and is weak. */
LLVMOrcObjectLayerRef create_callback_layer(
    LLVMOrcExecutionSessionRef session, void *context, void *(*begin)(void *context),
    void (*end)(void *context), LLVMMemoryManagerAllocateCodeSectionCallback allocate_code,
    LLVMMemoryManagerAllocateDataSectionCallback allocate_data,
    LLVMMemoryManagerFinalizeMemoryCallback finalize,
    LLVMMemoryManagerDestroyCallback
        destroy) __asm__("LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks")
    __attribute__((weak));

/* The state of one object, from its transform until LLVM frees its memory. */
typedef struct unit {
    ju_orc_object object; /* It is empty once linked, and if it bypassed the transform. */
    size_t *fde_sizes;    /* from ju_orc_measure_fdes; NULL unless the code is padded for perf */
    ju_orc_memory memory;
    ju_section bypassed_eh_frame;
    ju_handle handle;
    /* These two are used while it waits for its memory manager. */
    pthread_t thread;
    struct unit *next;
} unit;

typedef struct adapter {
    ju_orc_options options;
    ju_orc_pool pool;
    pthread_mutex_t lock;
    unit *waiting; /* at most one for each thread */
} adapter;

static unit *new_unit(adapter *self) {
    unit *created = calloc(1, sizeof *created);
    if (created)
        created->memory.pool = &self->pool;
    return created;
}

static void destroy_unit(void *context) {
    unit *self = context;
    if (!self)
        return;
    ju_deregister(self->handle);
    ju_orc_free_memory(&self->memory);
    ju_orc_free_object(&self->object);
    free(self->fde_sizes);
    free(self);
}

/* Makes `next`, which may be NULL, this thread's waiting unit. Returns the one before it. */
static unit *exchange_waiting(adapter *self, unit *next) {
    pthread_mutex_lock(&self->lock);
    unit **link = &self->waiting;
    while (*link && !pthread_equal((*link)->thread, pthread_self()))
        link = &(*link)->next;
    unit *previous = *link;
    if (previous)
        *link = previous->next;
    if (next) {
        next->thread = pthread_self();
        next->next = *link;
        *link = next;
    }
    pthread_mutex_unlock(&self->lock);
    return previous;
}

/* Keeps a copy of the object, and replaces the buffer with the edited one that the linker gets. */
static const char *prepare_object(unit *self, LLVMMemoryBufferRef *buffer) {
    const char *problem =
        ju_orc_read_object(&self->object, LLVMGetBufferStart(*buffer), LLVMGetBufferSize(*buffer));
    if (problem)
        return problem;
    if ((ju_enabled_tools() & JU_TOOL_JITDUMP) &&
        !(self->fde_sizes = ju_orc_measure_fdes(&self->object)))
        return "out of memory";
    /* LLVM aborts if an allocation fails during the link, so the room is found now. */
    if (!ju_orc_choose_region(&self->memory, self->object.loaded_size))
        return "no address space for the object";
    size_t size;
    char *labelled = ju_orc_edit_for_linker(&self->object, &size);
    if (!labelled)
        return "out of memory";
    LLVMDisposeMemoryBuffer(*buffer);
    *buffer = LLVMCreateMemoryBufferWithMemoryRangeCopy(labelled, size, "jitunwind object");
    free(labelled);
    return NULL;
}

static LLVMErrorRef transform_object(void *context, LLVMMemoryBufferRef *buffer) {
    adapter *self = context;
    const ju_orc_options *options = &self->options;
    LLVMErrorRef error = options->object_transform
                             ? options->object_transform(options->object_transform_context, buffer)
                             : NULL;
    if (error)
        return error;
    unit *next = new_unit(self);
    const char *problem = next ? prepare_object(next, buffer) : "out of memory";
    if (problem) {
        destroy_unit(next);
        LLVMDisposeMemoryBuffer(*buffer);
        *buffer = NULL;
        return ju_orc_error(problem);
    }
    /* If a unit was still waiting, LLVM refused its object before linking it. */
    destroy_unit(exchange_waiting(self, next));
    return NULL;
}

static void *begin_link(void *context) {
    unit *waiting = exchange_waiting(context, NULL);
    return waiting ? waiting : new_unit(context);
}

static uint8_t *allocate_data(void *context, uintptr_t size, unsigned alignment, unsigned id,
                              const char *name, LLVMBool is_read_only) {
    (void)id;
    unit *self = context;
    uint8_t *start = self ? ju_orc_allocate(&self->memory, size, alignment, !is_read_only) : NULL;
    if (!start)
        return NULL;
    ju_orc_place_section(&self->object, name, start, size);
    if (strcmp(name, ".eh_frame") == 0)
        self->bypassed_eh_frame = ju_orc_linked_section((uintptr_t)start, size);
    return start;
}

static uint8_t *allocate_code(void *context, uintptr_t size, unsigned alignment, unsigned id,
                              const char *name) {
    const unit *self = context;
    if (self && self->fde_sizes)
        size +=
            ju_import_perf_padding(self->fde_sizes[ju_orc_labelled_section(&self->object, name)]);
    return allocate_data(context, size, alignment, id, name, true);
}

/* An object that bypassed the transform has been registered by LLVM, and we never saw its names. */
static const char *index_bypassed(unit *self) {
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_import_eh_frame(batch, &self->bypassed_eh_frame, NULL);
    ju_status status = ju_register_batch(batch, &self->handle);
    ju_batch_free(batch);
    return status ? ju_error_message() : NULL;
}

static const char *publish_unit(unit *self) {
    const ju_orc_object *object = &self->object;
    ju_orc_code code = {.object = object, .is_perf_padded = self->fde_sizes};
    ju_orc_symbol *symbols = ju_orc_list_functions(object, &code.symbol_count);
    ju_section *eh_frames = calloc(object->section_count + 1, sizeof *eh_frames);
    for (size_t i = 0; eh_frames && i < object->section_count; i++) {
        const ju_orc_section *section = &object->sections[i];
        if (section->sh_addr && strcmp(ju_orc_section_name(object, section), ".eh_frame") == 0)
            eh_frames[code.eh_frame_count++] =
                ju_orc_linked_section(section->sh_addr, section->sh_size);
    }
    code.symbols = symbols;
    code.eh_frames = eh_frames;
    const char *problem =
        symbols && eh_frames ? ju_orc_publish(&code, &self->handle) : "out of memory";
    free(eh_frames);
    free(symbols);
    return problem;
}

static const char *finish_unit(unit *self) {
    if (!ju_orc_make_executable(&self->memory))
        return errno == ENOMEM ? "the process has too many mappings"
                               : "the system forbids making memory executable";
    const char *problem = self->bypassed_eh_frame.bytes ? index_bypassed(self) : publish_unit(self);
    ju_orc_free_object(&self->object);
    return problem;
}

static LLVMBool finish_link(void *context, char **message) {
    const char *problem = context ? finish_unit(context) : "out of memory";
    if (problem && asprintf(message, JU_ORC_MESSAGE_FORMAT, problem) < 0)
        *message = NULL;
    return problem != NULL;
}

static void destroy_adapter(void *context) {
    adapter *self = context;
    for (unit *left; (left = self->waiting);) {
        self->waiting = left->next;
        destroy_unit(left);
    }
    ju_orc_free_pool(&self->pool);
    pthread_mutex_destroy(&self->lock);
    free(self);
}

/* From here on the layer owns the adapter. */
static LLVMOrcObjectLayerRef create_layer(void *context, LLVMOrcExecutionSessionRef session,
                                          const char *triple) {
    (void)triple;
    adapter **unowned = context;
    adapter *self = *unowned;
    *unowned = NULL;
    return create_callback_layer(session, self, begin_link, destroy_adapter, allocate_code,
                                 allocate_data, finish_link, destroy_unit);
}

/* Without this attribute LLVM writes no FDE for a function that cannot throw, and on some CPUs its
 * rules hold only at calls. */
static void ask_for_unwind_table(LLVMValueRef function, LLVMContextRef context) {
    enum { ASYNCHRONOUS = 2 };
    unsigned kind = LLVMGetEnumAttributeKindForName("uwtable", strlen("uwtable"));
    LLVMAddAttributeAtIndex(function, LLVMAttributeFunctionIndex,
                            LLVMCreateEnumAttribute(context, kind, ASYNCHRONOUS));
}

/* The jitdump grows with the square of the number of functions in a section. With a section for
 * each, it stays small however large the module is. */
static void give_own_section(LLVMValueRef function, size_t number) {
    const char *chosen = LLVMGetSection(function);
    if (chosen && *chosen)
        return;
    char name[32];
    snprintf(name, sizeof name, ".text.%zu", number);
    LLVMSetSection(function, name);
}

static LLVMErrorRef prepare_functions(void *unused, LLVMModuleRef module) {
    (void)unused;
    bool is_for_perf = ju_enabled_tools() & JU_TOOL_JITDUMP;
    size_t count = 0;
    for (LLVMValueRef f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f)) {
        if (LLVMIsDeclaration(f))
            continue;
        ask_for_unwind_table(f, LLVMGetModuleContext(module));
        if (is_for_perf)
            give_own_section(f, count++);
    }
    return NULL;
}

static LLVMErrorRef transform_module(void *unused, LLVMOrcThreadSafeModuleRef *module,
                                     LLVMOrcMaterializationResponsibilityRef responsibility) {
    (void)responsibility;
    return LLVMOrcThreadSafeModuleWithModuleDo(*module, prepare_functions, unused);
}

LLVMErrorRef ju_orc_create_lljit(LLVMOrcLLJITRef *jit, LLVMOrcLLJITBuilderRef builder,
                                 const ju_orc_options *options) {
    *jit = NULL;
    if (!builder)
        builder = LLVMOrcCreateLLJITBuilder();
    adapter *self = create_callback_layer ? calloc(1, sizeof *self) : NULL;
    if (!self) {
        LLVMOrcDisposeLLJITBuilder(builder);
        return ju_orc_error(create_callback_layer
                                ? "out of memory"
                                : "this LLVM is too old for ju_orc_create_lljit: use ju_orc_index");
    }
    if (options)
        self->options = *options;
    pthread_mutex_init(&self->lock, NULL);
    pthread_mutex_init(&self->pool.lock, NULL);

    adapter *unowned = self;
    LLVMOrcLLJITBuilderSetObjectLinkingLayerCreator(builder, create_layer, (void *)&unowned);
    LLVMErrorRef error = LLVMOrcCreateLLJIT(jit, builder);
    if (!error) {
        LLVMOrcObjectTransformLayerSetTransform(LLVMOrcLLJITGetObjTransformLayer(*jit),
                                                transform_object, self);
        LLVMOrcIRTransformLayerSetTransform(LLVMOrcLLJITGetIRTransformLayer(*jit), transform_module,
                                            NULL);
    } else if (unowned) {
        destroy_adapter(unowned);
    }
    return error;
}
