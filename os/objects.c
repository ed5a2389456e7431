/* The loaded objects, from dl_iterate_phdr and the auxiliary vector. */
#include "os/objects.h"

#include <errno.h>
#include <sys/auxv.h>

typedef struct object_visitor {
    bool (*visit)(void *context, const ju_loaded_object *object);
    void *context;
} object_visitor;

static int visit_loaded_object(struct dl_phdr_info *info, size_t size, void *context) {
    (void)size;
    const object_visitor *visitor = context;
    ju_loaded_object object = {info->dlpi_addr, info->dlpi_name ? info->dlpi_name : "",
                               info->dlpi_phdr, info->dlpi_phnum};
    return !visitor->visit(visitor->context, &object);
}

void ju_each_loaded_object(bool (*visit)(void *context, const ju_loaded_object *object),
                           void *context) {
    dl_iterate_phdr(visit_loaded_object, &(object_visitor){visit, context});
}

/* getauxval sets errno if the kernel left the entry out. */
static uintptr_t auxiliary_value(unsigned long type) {
    int saved_errno = errno;
    uintptr_t value = getauxval(type);
    errno = saved_errno;
    return value;
}

const ElfW(Phdr) * ju_program_segments(size_t *count) {
    *count = auxiliary_value(AT_PHNUM);
    return ju_pointer(auxiliary_value(AT_PHDR));
}

const char *ju_program_path(void) {
    return ju_pointer(auxiliary_value(AT_EXECFN));
}

uintptr_t ju_vdso_address(void) {
    return auxiliary_value(AT_SYSINFO_EHDR);
}

uintptr_t ju_loader_address(void) {
    return auxiliary_value(AT_BASE);
}

size_t ju_system_page_size(void) {
    return auxiliary_value(AT_PAGESZ);
}
