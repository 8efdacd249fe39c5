#include "text_file.h"

#include <errno.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#define SEPARATORS " \t\f\v,;[]\"\x1a"
#define LINE_ENDS "\r\n"
#define COMMENT_MARKS "#%"
#define BYTE_ORDER_MARK "\xef\xbb\xbf"
#define NO_BREAK_SPACE "\xc2\xa0"

/* In growing pieces, as the file may be a pipe. */
static bool read_all(FILE *file, text_file *text, failure *why) {
  for (size_t length = 0, room = 4096;; room *= 2) {
    char *bytes = realloc(text->bytes, room + 1);
    if (!bytes) return FAIL(why, "%s: out of memory", text->path);
    text->bytes = bytes;
    const size_t added = fread(bytes + length, 1, room - length, file);
    if (ferror(file)) return FAIL(why, "%s: %s", text->path, strerror(errno));
    if (memchr(bytes + length, 0, added))
      return FAIL(why, "%s: is binary or UTF-16; save it as UTF-8 text", text->path);
    length += added;
    bytes[length] = 0;
    if (length < room) return true;
    if (room >= MAX_TEXT_BYTES)
      return FAIL(why, "%s: is too long; the limit for text is %d MB", text->path,
                  MAX_TEXT_BYTES >> 20);
  }
}

bool text_open(text_file *text, const char *path, failure *why) {
  *text = (text_file){.path = path};
  FILE *file = fopen(path, "rb");
  if (!file) return FAIL(why, "%s: %s", path, strerror(errno));
  const bool ok = read_all(file, text, why);
  fclose(file);
  if (!ok) return false;
  const char *after_mark = after_prefix(text->bytes, BYTE_ORDER_MARK);
  text->at = after_mark ? after_mark : text->bytes;
  return true;
}

void text_close(text_file *text) { free(text->bytes); }

/* Nearly every character of a large file is one of these, which need no further look. */
static bool is_of_number(char letter) { return (letter >= '0' && letter <= '9') || letter == '-'; }

/* Files that were joined have byte-order marks inside, and text from the web has hard spaces. */
static size_t separator_length(const char *at) {
  if (is_of_number(*at) || *at == ' ') return *at == ' ';
  if (after_prefix(at, BYTE_ORDER_MARK)) return 3;
  if (after_prefix(at, NO_BREAK_SPACE)) return 2;
  return *at && strchr(SEPARATORS, *at);
}

static bool ends_line(const char *at) {
  if (is_of_number(*at)) return false;
  return !*at || strchr(LINE_ENDS COMMENT_MARKS, *at) || after_prefix(at, "//");
}

static bool ends_word(const char *at) { return separator_length(at) || ends_line(at); }

static size_t word_length(const char *word) {
  size_t length = 0;
  while (!ends_word(word + length)) length++;
  return length;
}

bool text_has_word(text_file *text) {
  while (separator_length(text->at)) text->at += separator_length(text->at);
  return !ends_line(text->at);
}

bool text_next_line(text_file *text) {
  do {
    if (text->line) {
      text->at += strcspn(text->at, LINE_ENDS);
      if (!*text->at) return false;
      text->at += after_prefix(text->at, "\r\n") ? 2 : 1;
    }
    text->line++;
  } while (!text_has_word(text));
  return true;
}

bool text_take_word(text_file *text, const char *word) {
  const char *end = text_has_word(text) ? after_prefix(text->at, word) : NULL;
  if (!end || !ends_word(end)) return false;
  text->at = end;
  return true;
}

static bool take_number(text_file *text, double *value) {
  char *end = NULL;
  *value = strtod(text->at, &end); /* the programs stay in the C locale */
  if (end == text->at) return false;
  const char *rest = end;
  /* Microsoft's older C library prints -1.#INF, 1.#QNAN and -1.#IND. */
  if (rest[-1] == '.' && (after_prefix(rest, "#IN") || after_prefix(rest, "#QNAN"))) {
    *value = NAN;
    rest += 1 + word_length(rest + 1);
  }
  if (!ends_word(rest)) return false;
  text->at = rest;
  return true;
}

bool text_is_heading(const text_file *text) {
  double unused;
  for (text_file rest = *text; text_has_word(&rest); rest.at += word_length(rest.at))
    if (take_number(&rest, &unused)) return false;
  return true;
}

bool text_number(text_file *text, double *value, failure *why) {
  if (!text_has_word(text))
    return FAIL(why, "%s: line %d: ends where a number should follow", text->path, text->line);
  if (take_number(text, value)) return true;
  const size_t length = word_length(text->at);
  return FAIL(why, "%s: line %d: \"%.*s\" is not a number", text->path, text->line,
              length < 40 ? (int)length : 40, text->at);
}

bool text_numbers(text_file *text, double *values, int most, int *count, failure *why) {
  double unused;
  for (*count = 0; text_has_word(text); ++*count)
    if (!text_number(text, *count < most ? &values[*count] : &unused, why)) return false;
  return true;
}

static const char *after_image_extension(const char *at) {
  static const char *const extensions[] = {".png", ".jpg", ".jpeg"};
  for (size_t i = 0; i < sizeof extensions / sizeof *extensions; i++) {
    const char *end = after_prefix(at, extensions[i]);
    if (end && ends_word(end)) return end;
  }
  return NULL;
}

bool text_image_name(text_file *text, char name[PATH_BYTES], failure *why) {
  const size_t room = text_has_word(text) ? strcspn(text->at, LINE_ENDS) : 0;
  for (size_t i = 0; i < room && i + sizeof ".jpeg" < PATH_BYTES; i++) {
    const char *end = after_image_extension(text->at + i);
    if (!end) continue;
    for (; text->at < end; text->at++) *name++ = (char)(*text->at == '\\' ? '/' : *text->at);
    *name = 0;
    return true;
  }
  return FAIL(why, "%s: line %d: expected the name of a PNG or JPEG file", text->path, text->line);
}

bool read_numbers(const char *path, double *values, int most, int *count, failure *why) {
  text_file text;
  bool ok = text_open(&text, path, why);
  for (*count = 0; ok && text_next_line(&text);) {
    const int stored = *count < most ? *count : most;
    int added = 0;
    ok = text_numbers(&text, values + stored, most - stored, &added, why);
    *count += added;
  }
  text_close(&text);
  return ok;
}
