/* /tmp/perf-<pid>.map: a line with the address, the size and the name of each fragment. */
#include "perfjit/file.h"
#include "perfjit/perf.h"

#include <inttypes.h>
#include <stdio.h>

enum {
    PERF_MAP_SHORTEST_NAME = 3, /* perf skips a line with a shorter one */
    PERF_MAP_WRITE_SIZE = 1 << 16
};

static ju_perf_file perf_map_file;

ju_status ju_open_perf_map(void) {
    return perf_map_file.is_open ? JU_OK
                                 : ju_create_perf_file(&perf_map_file, "/tmp", "perf-", ".map");
}

static void put_perf_map_line(ju_writer *out, const ju_record *record) {
    char range[40];
    ju_put_bytes(out, range,
                 (size_t)snprintf(range, sizeof range, "%" PRIxPTR " %" PRIxPTR " ",
                                  JU_LOAD(record->start), JU_LOAD(record->size)));
    size_t name = out->size;
    ju_put_label(out, record);
    for (size_t length = out->size - name; length < PERF_MAP_SHORTEST_NAME; length++)
        ju_put_u8(out, ' ');
    ju_put_u8(out, '\n');
}

ju_status ju_write_perf_map(uint32_t first) {
    ju_writer lines = {0};
    ju_status status = JU_OK;
    JU_EACH_RECORD (record, ju_record_at(first)) {
        put_perf_map_line(&lines, record);
        if ((!record->next || lines.size >= PERF_MAP_WRITE_SIZE) &&
            (status = ju_append_to_perf_file(&perf_map_file, &lines, 0, 0)))
            break;
    }
    ju_writer_free(&lines);
    return status;
}

void ju_close_perf_map(void) {
    ju_close_perf_file(&perf_map_file);
}
