/* Paths, strings and lists of them. */
#ifndef FUSE_TEXT_H
#define FUSE_TEXT_H

#include "failure.h"

#include <stddef.h>

#define PATH_BYTES 4096

bool join_path(char path[PATH_BYTES], const char *folder, const char *name, failure *why);

/** Returns `items`, moved if need be so that one more than `count` fit, or NULL if memory is out.
 */
void *make_room(void *items, size_t count, size_t *capacity, size_t item_bytes);

/** Start it as zero. */
typedef struct string_list {
  char **items;
  size_t count, capacity;
} string_list;

/** Appends a copy and returns it, or NULL on failure. */
const char *string_list_add(string_list *list, const char *text, failure *why);
void string_list_free(string_list *list);

/** The last part of a path. */
const char *base_name(const char *path);

/* ---- These take upper and lower case as equal. ---- */

/** What follows `prefix` if `text` starts with it. Else NULL. */
const char *after_prefix(const char *text, const char *prefix);
bool is_word(const char *text, const char *word);
bool has_suffix(const char *text, const char *suffix);

/** As strstr. */
const char *find_part(const char *text, const char *part);

#endif
