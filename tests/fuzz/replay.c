/* Runs a fuzz target on the files named, where there is no libFuzzer. */
#include "tests/fuzz/fuzz.h"

int main(int argc, char **argv) {
    FUZZ_CHECK(argc > 1);
    for (int i = 1; i < argc; i++) {
        FILE *file = fopen(argv[i], "rb");
        FUZZ_CHECK(file && fseek(file, 0, SEEK_END) == 0);
        size_t size = (size_t)ftell(file);
        uint8_t *data = malloc(size); /* exactly, so that a sanitizer sees an over-read */
        FUZZ_CHECK(data && fseek(file, 0, SEEK_SET) == 0 && fread(data, 1, size, file) == size);
        fclose(file);
        puts(argv[i]);
        LLVMFuzzerTestOneInput(data, size);
        free(data);
    }
    return 0;
}
