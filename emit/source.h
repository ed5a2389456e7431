/* The source locations and inlined calls of the function being described, as they were given. */
#ifndef JU_EMIT_SOURCE_H
#define JU_EMIT_SOURCE_H

#include "base/map.h"
#include "base/writer.h"

/* A place in the source. File names and the names of inlined functions are both called texts, and
 * each function numbers its own from 0. */
typedef struct ju_source_place {
    uint32_t file; /* a text's number */
    uint32_t line;
    uint32_t column;
    uint32_t site; /* the inlined call that the place is in, or 0 */
} ju_source_place;

typedef struct ju_described_location {
    uint32_t offset;
    uint32_t order; /* how many were added before it */
    ju_source_place place;
} ju_described_location;

typedef struct ju_described_call {
    ju_source_place place; /* of the call */
    uint32_t name;         /* a text's number */
    uint32_t depth;        /* 1 for a call in the function itself */
    uint64_t user_data;
} ju_described_call;

typedef struct ju_described_text {
    uint32_t start; /* in `characters` */
    uint32_t length;
} ju_described_text;

typedef struct ju_described_source {
    ju_writer locations; /* ju_described_location; sorted once the builder is finished */
    ju_writer calls;     /* ju_described_call; site n is item n - 1 */
    /* ju_described_text. Text 0 is the first file that is set, and is empty until then. */
    ju_writer texts;
    ju_writer characters;
    ju_map texts_by_hash; /* the numbers of all texts but 0 */
    uint32_t file_in_force;
} ju_described_source;

static inline const char *ju_described_characters(const ju_described_source *source,
                                                  ju_described_text text) {
    return text.length ? JU_ITEMS(source->characters, char) + text.start : "";
}

/* Empties it for the next function, keeping its buffers. */
static inline void ju_clear_described_source(ju_described_source *source) {
    ju_writer_clear(&source->locations);
    ju_writer_clear(&source->calls);
    ju_writer_clear(&source->texts);
    ju_writer_clear(&source->characters);
    ju_map_free(&source->texts_by_hash);
    source->file_in_force = 0;
}

static inline void ju_free_described_source(ju_described_source *source) {
    ju_writer_free(&source->locations);
    ju_writer_free(&source->calls);
    ju_writer_free(&source->texts);
    ju_writer_free(&source->characters);
    ju_map_free(&source->texts_by_hash);
}

#endif
