/* An LLJIT that links with RuntimeDyld into our memory. LLVM-C lets us see an object twice: the
 * transform gets its bytes, and the memory manager, created next on the same thread, its addresses.
 * The links of several objects interleave, on one thread too. */
#include "jitunwind/orc.h"

#include "adapters/orc/error.h"
#include "adapters/orc/memory.h"
#include "adapters/orc/publish.h"

#include <errno.h>
#include <llvm-c/Core.h>
#include <llvm-c/ExecutionEngine.h>
#include <stdlib.h>
#include <string.h>

/* Weak, and declared here, because LLVM 14 and 15 lack it. */
LLVMOrcObjectLayerRef create_callback_layer(
    LLVMOrcExecutionSessionRef session, void *context, void *(*begin)(void *context),
    void (*end)(void *context), LLVMMemoryManagerAllocateCodeSectionCallback allocate_code,
    LLVMMemoryManagerAllocateDataSectionCallback allocate_data,
    LLVMMemoryManagerFinalizeMemoryCallback finalize,
    LLVMMemoryManagerDestroyCallback
        destroy) __asm__("LLVMOrcCreateRTDyldObjectLinkingLayerWithMCJITMemoryManagerLikeCallbacks")
    __attribute__((weak));

/* One object, from its transform until LLVM lets go of it. */
typedef struct unit {
    ju_orc_object object; /* empty once linked, and if it bypassed the transform */
    ju_orc_memory memory;
    ju_section bypassed_eh_frame;
    ju_handle handle;
    pthread_t thread; /* these two while it awaits its memory manager */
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

static const char *label_buffer(unit *self, LLVMMemoryBufferRef *buffer) {
    const char *problem =
        ju_orc_read_object(&self->object, LLVMGetBufferStart(*buffer), LLVMGetBufferSize(*buffer));
    if (problem)
        return problem;
    /* Here a refusal is an error. Once the link has begun, LLVM aborts. */
    if (!ju_orc_expect(&self->memory, self->object.loaded_size))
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
    const char *problem = next ? label_buffer(next, buffer) : "out of memory";
    if (problem) {
        destroy_unit(next);
        LLVMDisposeMemoryBuffer(*buffer);
        *buffer = NULL;
        return ju_orc_error(problem);
    }
    destroy_unit(exchange_waiting(self, next)); /* one that LLVM refused before linking it */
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
        self->bypassed_eh_frame =
            (ju_section){.bytes = start, .size = size, .address = (uintptr_t)start};
    return start;
}

static uint8_t *allocate_code(void *context, uintptr_t size, unsigned alignment, unsigned id,
                              const char *name) {
    return allocate_data(context, size, alignment, id, name, true);
}

/* LLVM has registered this object itself, and we never saw its names. */
static const char *index_bypassed(unit *self) {
    ju_batch *batch = ju_batch_new(JU_BATCH_INDEX_ONLY);
    ju_import_eh_frame(batch, &self->bypassed_eh_frame, NULL);
    ju_status status = ju_register_batch(batch, &self->handle);
    ju_batch_free(batch);
    return status ? ju_error_message() : NULL;
}

static const char *finish_unit(unit *self) {
    if (!ju_orc_seal(&self->memory))
        return errno == ENOMEM ? "the process has too many mappings"
                               : "the system forbids making memory executable";
    const char *problem = self->bypassed_eh_frame.bytes
                              ? index_bypassed(self)
                              : ju_orc_publish(&self->object, &self->handle);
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

/* Otherwise LLVM writes no FDE for a function that cannot throw, and on some CPUs rules that hold
 * only at calls. */
static LLVMErrorRef ask_for_unwind_tables(void *unused, LLVMModuleRef module) {
    (void)unused;
    enum { ASYNCHRONOUS = 2 };
    unsigned kind = LLVMGetEnumAttributeKindForName("uwtable", strlen("uwtable"));
    LLVMAttributeRef wish =
        LLVMCreateEnumAttribute(LLVMGetModuleContext(module), kind, ASYNCHRONOUS);
    for (LLVMValueRef f = LLVMGetFirstFunction(module); f; f = LLVMGetNextFunction(f))
        if (!LLVMIsDeclaration(f))
            LLVMAddAttributeAtIndex(f, LLVMAttributeFunctionIndex, wish);
    return NULL;
}

static LLVMErrorRef transform_module(void *unused, LLVMOrcThreadSafeModuleRef *module,
                                     LLVMOrcMaterializationResponsibilityRef responsibility) {
    (void)responsibility;
    return LLVMOrcThreadSafeModuleWithModuleDo(*module, ask_for_unwind_tables, unused);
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
