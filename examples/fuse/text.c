#include "text.h"

#include <ctype.h>
#include <errno.h>
#include <math.h>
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

const char *after_prefix(const char *text, const char *prefix) {
  for (; *prefix; text++, prefix++)
    if (tolower((unsigned char)*text) != (unsigned char)*prefix) return NULL;
  return text;
}

bool is_word(const char *text, const char *word) {
  const char *rest = after_prefix(text, word);
  return rest && !*rest;
}

/* ---- Matrices ---- */

#define SEPARATORS " \t\r\n\f\v,;[]\"\x1a"
#define COMMENT_MARKS "#%"
enum { MAX_TEXT_BYTES = 65536 };

static bool read_text(const char *path, char text[MAX_TEXT_BYTES], failure *why) {
  FILE *file = fopen(path, "rb");
  if (!file) return FAIL(why, "%s: %s", path, strerror(errno));
  const size_t length = fread(text, 1, MAX_TEXT_BYTES, file);
  const int error = ferror(file) ? errno : 0;
  fclose(file);
  if (error) return FAIL(why, "%s: %s", path, strerror(error));
  if (length == MAX_TEXT_BYTES) return FAIL(why, "%s: is too long to be one matrix", path);
  if (memchr(text, 0, length))
    return FAIL(why, "%s: is binary or UTF-16; save it as UTF-8 text", path);
  text[length] = 0;
  return true;
}

/* Moves past separators and comments, to the next word or the end. */
static const char *next_word(const char *at, int *line) {
  while (*at) {
    if (strchr(COMMENT_MARKS, *at) || after_prefix(at, "//")) {
      at += strcspn(at, "\r\n");
    } else if (strchr(SEPARATORS, *at)) {
      if (*at == '\n' || (*at == '\r' && at[1] != '\n')) ++*line;
      at++;
    } else {
      break;
    }
  }
  return at;
}

bool read_matrix(const char *path, int side, double *matrix, failure *why) {
  char text[MAX_TEXT_BYTES];
  if (!read_text(path, text, why)) return false;
  const char *after_mark = after_prefix(text, "\xef\xbb\xbf");
  int count = 0, line = 1;
  for (const char *word = next_word(after_mark ? after_mark : text, &line); *word; count++) {
    const size_t length = 1 + strcspn(word + 1, SEPARATORS COMMENT_MARKS "/");
    char *end = NULL;
    const double value = strtod(word, &end); /* the programs stay in the C locale */
    if (end != word + length || !isfinite(value))
      return FAIL(why, "%s: line %d: \"%.*s\" is not a finite number", path, line,
                  length < 40 ? (int)length : 40, word);
    if (count < side * side) matrix[count] = value;
    word = next_word(end, &line);
  }
  if (count == side * side) return true;
  return FAIL(
      why, "%s: holds %d numbers, not the %d of a %d x %d matrix%s", path, count, side * side, side,
      side,
      count > side * side && strchr(text, ',') ? "; write decimals with a point, not a comma" : "");
}
