/* Prints how the inferred rules of whole libraries compare with their compilers'. With -l, each
 * function that is refused or differs gets a line: its start, its end, the pc and the cause. -e
 * gives the landing pads as entries. usage: infer_compare [-e] [-l] [-s STRIDE] [-t
 * FUNCTIONS_TOGETHER] LIBRARY... */
#include "tests/infer/oracle.h"

#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

int main(int argc, char **argv) {
    comparison how = {.stride = 1, .together = 1};
    for (int option; (option = getopt(argc, argv, "els:t:")) != -1;) {
        if (option == 'l')
            how.lists = true;
        else if (option == 'e')
            how.gives_handlers = true;
        else if (option == '?' ||
                 !(*(option == 's' ? &how.stride : &how.together) = strtoul(optarg, NULL, 10)))
            return 2;
    }
    for (int i = optind; i < argc; i++) {
        tally count;
        if (!compare_with_compiler(argv[i], how, &count)) {
            fprintf(stderr, "cannot read %s\n", argv[i]);
            return 1;
        }
        printf("%s: %zu functions, %zu refused, %zu differ at a call, %zu elsewhere; "
               "%zu instructions, %zu differ, %zu have no rules\n",
               basename(argv[i]), count.functions, count.refused, count.wrong_at_a_call,
               count.wrong_elsewhere, count.instructions, count.wrong_instructions,
               count.without_rules);
    }
    return 0;
}
