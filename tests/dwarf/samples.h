/* Unwind data written by hand, and checks on what it decodes to. */
#ifndef TESTS_DWARF_SAMPLES_H
#define TESTS_DWARF_SAMPLES_H

#include <jitunwind/dump.h>
#include <jitunwind/lsda.h>

#include <setjmp.h>
#include <stdarg.h>

JU_BEGIN_DECLS
#include <cmocka.h>

#define SAMPLE_COUNT(array) (sizeof(array) / sizeof((array)[0]))
#define SAMPLE_ADDRESS 0x10000

/* Version 1, no augmentation, factors 1 and -8, column 16, cfa=rsp+8 rip=[cfa-8]: 18 bytes. */
#define X64_CIE "{ 00000000 01 00 01 78 10 0c0708 9001 } "

/* An x86-64 section linked at SAMPLE_ADDRESS, which ends at an unreadable page and lasts until the
 * next sample. After printf's formatting the text holds pairs of hex digits, 'letters', w:1234 and
 * q:1234 for hex numbers of 4 and 8 bytes, { bytes } to put their length before them, and ^ for an
 * FDE's pointer to the CIE at offset 0. */
__attribute__((format(printf, 1, 2))) ju_section sample(const char *format, ...);

/* The same for a copy of any bytes, which may be those of the previous sample. */
ju_section sample_of(const void *bytes, size_t size);

/* The lines of ju_dump_fde after the first, without indentation and joined by "; ". */
const char *rules_of(const ju_fde *fde);

/* Fails the test unless ju_row_at gives each row of ju_each_row, at both its ends. Counts them. */
size_t check_row_at(const ju_fde *fde);

typedef struct bad_sample {
    const char *bytes;
    ju_status status;
    size_t offset;
    const char *reason;
} bad_sample;

/* `reason` is a part of the error's. */
void check_error(ju_status returned, const ju_decode_error *error, ju_status status, size_t offset,
                 const char *reason);
void check_contains(const char *text, const char *part);

JU_END_DECLS
#endif
