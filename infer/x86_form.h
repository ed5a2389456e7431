/* The form of an x86-64 instruction: all of it but its displacement and its immediate. */
#ifndef JU_INFER_X86_FORM_H
#define JU_INFER_X86_FORM_H

#include "infer/instruction.h"

/* The instruction's value is the form's, plus its number times `number_factor`. */
typedef struct x86_form {
    instruction code;
    uint8_t number_at;
    uint8_t number_shift; /* 32 minus the number's bits */
    int8_t number_factor;
    uint8_t key_length; /* instructions that agree in so many bytes have the same form */
} x86_form;

/* Returns false if the bytes are no instruction. */
bool ju_decode_x86_form(const uint8_t *bytes, size_t available, x86_form *result);

#endif
