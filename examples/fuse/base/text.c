#include "text.h"

#include <ctype.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool join_path(char path[PATH_BYTES], const char *folder, const char *name, failure *why) {
  const size_t length = strlen(folder);
  const char *slash = length && folder[length - 1] != '/' ? "/" : "";
  if (snprintf(path, PATH_BYTES, "%s%s%s", folder, slash, name) < PATH_BYTES) return true;
  return FAIL(why, "%.200s...: the path is too long", path);
}

void *make_room(void *items, size_t count, size_t *capacity, size_t item_bytes) {
  if (count < *capacity) return items;
  const size_t larger = 2 * count + 16;
  void *moved = realloc(items, larger * item_bytes);
  if (moved) *capacity = larger;
  return moved;
}

const char *string_list_add(string_list *list, const char *text, failure *why) {
  char **items = make_room(list->items, list->count, &list->capacity, sizeof *items);
  if (items) list->items = items;
  const size_t bytes = strlen(text) + 1;
  char *copy = items ? malloc(bytes) : NULL;
  if (!copy) {
    describe_failure(why, "%s: out of memory", text);
    return NULL;
  }
  items[list->count++] = memcpy(copy, text, bytes);
  return copy;
}

void string_list_free(string_list *list) {
  for (size_t i = 0; i < list->count; i++) free(list->items[i]);
  free(list->items);
  *list = (string_list){0};
}

const char *base_name(const char *path) {
  const char *slash = strrchr(path, '/');
  return slash ? slash + 1 : path;
}

const char *after_prefix(const char *text, const char *prefix) {
  for (; *prefix; text++, prefix++)
    if (tolower((unsigned char)*text) != tolower((unsigned char)*prefix)) return NULL;
  return text;
}

bool is_word(const char *text, const char *word) {
  const char *rest = after_prefix(text, word);
  return rest && !*rest;
}

bool has_suffix(const char *text, const char *suffix) {
  const size_t length = strlen(text), tail = strlen(suffix);
  return length >= tail && is_word(text + length - tail, suffix);
}

const char *find_part(const char *text, const char *part) {
  for (; *text; text++)
    if (after_prefix(text, part)) return text;
  return NULL;
}
