/* Implements root.h. */
#include "remote/root.h"

#include "arch/host.h"
#include "base/lock.h"
#include "gdbjit/list.h"
#include "unwind/thread.h"

/* Not constant: a core file leaves out memory that was never written. */
__attribute__((used)) ju_root ju_own_root = {
    .head = {.magic = JU_ROOT_MAGIC,
             .version = JU_ROOT_VERSION,
             .format = JU_ROOT_FORMAT,
             .word_size = sizeof(uintptr_t),
             .root_shift = JU_ROOT_SHIFT,
             .node_slots = offsetof(ju_node, slots),
             .bucket_lanes = offsetof(ju_bucket, lanes),
             .bucket_records = offsetof(ju_bucket, records),
             .record_stride = sizeof(ju_record),
             .record_id = offsetof(ju_record, id),
             .record_start = offsetof(ju_record, start),
             .record_size = offsetof(ju_record, size),
             .record_name = offsetof(ju_record, name),
             .record_user_data = offsetof(ju_record, user_data),
             .record_fde = offsetof(ju_record, fde),
             .record_detail = offsetof(ju_record, detail),
             .record_flags = offsetof(ju_record, flags),
             .thread_transitions = offsetof(ju_thread_state, thread.transitions),
             .thread_user_data = offsetof(ju_thread_state, thread.user_data),
             .thread_next = offsetof(ju_thread_state, next),
             .thread_stack = offsetof(ju_thread_state, stack),
             .thread_running_on = offsetof(ju_thread_state, running_on),
             .thread_is_fibre = offsetof(ju_thread_state, is_fibre)},
    .words = {[JU_ROOT_SELF] = &ju_own_root,
              [JU_ROOT_SLOTS] = ju_table.roots,
              [JU_ROOT_ORIGINS] = ju_records.origins,
              [JU_ROOT_END] = &ju_records.end,
              [JU_ROOT_THREADS] = &ju_all_threads}};

/* For tools that go by symbols. Unlike this name, ours cannot be bound to another copy. */
extern ju_root ju_remote_root __attribute__((alias("ju_own_root"), visibility("default")));

#define NOTE_TEXT(number) #number
#define NOTE_NUMBER(macro) NOTE_TEXT(macro)

/* clang-format off */
__asm__(".pushsection .note.jitunwind, \"a\", %note\n"
        ".balign 4\n"
        ".long 2f - 1f, 4, " NOTE_NUMBER(JU_NOTE_ROOT) "\n"
        "1: .asciz \"" JU_NOTE_OWNER "\"\n"
        "2: .balign 4\n"
        ".long ju_own_root - .\n"
        ".popsection");
/* clang-format on */

void ju_show_root_to_debuggers(void) {
    static struct {
        ElfW(Ehdr) file;
        ju_root_signpost signpost;
    } image = {.file = {.e_ident = {ELFMAG0, ELFMAG1, ELFMAG2, ELFMAG3, JU_HOST_ELF_CLASS,
                                    ELFDATA2LSB, EV_CURRENT},
                        .e_type = ET_DYN,
                        .e_version = EV_CURRENT,
                        .e_ehsize = sizeof image.file}};
    static ju_debug_entry entry = {.elf = &image, .size = sizeof image};
    image.file.e_machine = JU_HOST_CPU.elf_machine;
    image.file.e_flags = JU_HOST_CPU.elf_flags;
    image.signpost = (ju_root_signpost){
        .magic = JU_ROOT_MAGIC, .arch = JU_HOST_CPU.arch, .root = (uintptr_t)&ju_own_root};
    ju_lock();
    ju_list_for_good(&entry);
    ju_unlock();
}
