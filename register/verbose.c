/* Implements verbose.h. Each report names the process, since children inherit JITUNWIND and share
 * stderr. */
#include "register/verbose.h"

#include "jitunwind/register.h"
#include "register/settings.h"

#include <stdio.h>
#include <string.h>
#include <unistd.h>

typedef struct registration_counts {
    atomic_size_t tables;
    atomic_size_t functions;
} registration_counts;

static registration_counts own_counts;     /* registered through our API */
static registration_counts foreign_counts; /* taken from __register_frame by the accelerator */

void ju_report_routes(unsigned routes) {
    static const struct {
        unsigned route;
        const char *name;
    } names[] = {
        {JU_ROUTE_LIBGCC, "libgcc"},
        {JU_ROUTE_ACCELERATOR, "accelerator"},
        {JU_ROUTE_LLVM, "LLVM libunwind"},
        {JU_ROUTE_NONGNU, "nongnu libunwind"},
        {JU_ROUTE_PRIVATE_COPY, "private copy of libgcc"},
        {JU_ROUTE_REUSE_REPAIR, "repair of reused addresses"},
    };
    static unsigned reported;
    if (!ju_is_verbose() || routes == reported)
        return;
    reported = routes;
    char list[160] = "";
    for (size_t i = 0; i < JU_COUNT(names); i++) {
        size_t used = strlen(list);
        if (routes & names[i].route)
            (void)snprintf(list + used, sizeof list - used, "%s%s", used ? ", " : "",
                           names[i].name);
    }
    ju_say("process %d: routes in use: %s", (int)getpid(), routes ? list : "none");
}

void ju_count_batch(const ju_record *first) {
    registration_counts *counts =
        JU_LOAD(first->flags) & JU_RECORD_FOREIGN ? &foreign_counts : &own_counts;
    counts->tables++;
    for (const ju_record *record = first; record; record = ju_record_at(record->next))
        counts->functions += ju_fragment_number(record) == 0;
}

void ju_reset_counts(void) {
    own_counts.tables = own_counts.functions = 0;
    foreign_counts.tables = foreign_counts.functions = 0;
}

void ju_report_counts(void) {
    if (ju_is_verbose())
        ju_say("process %d: took %zu tables with %zu functions through the API, and %zu tables "
               "with %zu functions from __register_frame",
               (int)getpid(), JU_LOAD(own_counts.tables), JU_LOAD(own_counts.functions),
               JU_LOAD(foreign_counts.tables), JU_LOAD(foreign_counts.functions));
}
