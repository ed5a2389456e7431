/* The constants of perf's jitdump format, which the library writes and ju-stack reads. */
#ifndef JU_PERFJIT_JITDUMP_FORMAT_H
#define JU_PERFJIT_JITDUMP_FORMAT_H

enum { JIT_CODE_LOAD = 0, JIT_CODE_MOVE = 1, JIT_CODE_DEBUG_INFO = 2, JIT_CODE_UNWINDING_INFO = 4 };

enum { JITDUMP_MAGIC = 0x4a695444, JITDUMP_HEADER_SIZE = 40, JITDUMP_ALIGNMENT = 8 };

#endif
