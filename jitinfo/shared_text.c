/* The hash table of the texts that functions share. */
#include "jitinfo/shared_text.h"

#include "base/hash.h"
#include "base/map.h"
#include "base/pool.h"

#include <string.h>

typedef struct counted_text {
    uint32_t references;
    uint32_t length;
    char characters[];
} counted_text;

static ju_map shared_texts;

static counted_text *add_counted_text(const char *characters, size_t length, uintptr_t hash) {
    counted_text *text = ju_pool_allocate(sizeof *text + length + 1);
    if (!text)
        return NULL;
    *text = (counted_text){.length = (uint32_t)length};
    memcpy(text->characters, characters, length);
    text->characters[length] = '\0';
    if (ju_map_add(&shared_texts, hash, (uintptr_t)text))
        return text;
    ju_pool_free(text, sizeof *text + length + 1);
    return NULL;
}

const char *ju_share_text(const char *characters, size_t length) {
    uintptr_t hash = ju_hash_bytes(characters, length);
    size_t probes = 0;
    counted_text *text;
    while ((text = ju_pointer(ju_map_next(&shared_texts, hash, &probes))) &&
           (text->length != length || memcmp(text->characters, characters, length) != 0))
        continue;
    if (!text && !(text = add_counted_text(characters, length, hash)))
        return NULL;
    text->references++;
    return text->characters;
}

void ju_release_shared_text(const char *text) {
    counted_text *counted = ju_pointer((uintptr_t)text - offsetof(counted_text, characters));
    if (--counted->references)
        return;
    ju_map_remove(&shared_texts, ju_hash_bytes(text, counted->length), (uintptr_t)counted);
    ju_pool_free(counted, sizeof *counted + counted->length + 1);
}

void ju_forget_shared_texts(void) {
    ju_map_free(&shared_texts);
}
