/* Paths, lists of strings, and text files of numbers. */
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

/** What follows `prefix`, given in lower case, if `text` starts with it in any case. Else NULL. */
const char *after_prefix(const char *text, const char *prefix);

/** Whether `text` is `word`, given in lower case, in any case. */
bool is_word(const char *text, const char *word);

/** Reads a file of exactly `side` x `side` finite numbers, row by row. It may have a byte-order
 * mark, any line ends, comments, and spaces, tabs, commas, semicolons, quotes or brackets between
 * numbers.
 */
bool read_matrix(const char *path, int side, double *matrix, failure *why);

#endif
