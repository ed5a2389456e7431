/* Turns the cause of one of our failures into an error of LLVM's. */
#ifndef JU_ADAPTERS_ORC_ERROR_H
#define JU_ADAPTERS_ORC_ERROR_H

#include <llvm-c/Error.h>
#include <stdio.h>

#define JU_ORC_MESSAGE_FORMAT "jitunwind: %s"

static inline LLVMErrorRef ju_orc_error(const char *cause) {
    char message[400];
    snprintf(message, sizeof message, JU_ORC_MESSAGE_FORMAT, cause);
    return LLVMCreateStringError(message);
}

#endif
