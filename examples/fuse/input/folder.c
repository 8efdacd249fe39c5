#include "folder.h"

#include "base/system.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define DIGITS "0123456789"

static bool is_digit(char letter) { return letter >= '0' && letter <= '9'; }

/* ---- Order ---- */

/* Compares the numbers that both texts start with, and moves past them. They are compared as text,
 * because times in nanoseconds have more digits than a double. */
static int compare_numbers(const char **a, const char **b) {
  *a += strspn(*a, "0"), *b += strspn(*b, "0");
  const size_t m = strspn(*a, DIGITS), n = strspn(*b, DIGITS);
  const int order = m == n ? strncmp(*a, *b, m) : m < n ? -1 : 1;
  if (order) return order;
  *a += m, *b += n;
  *a += **a == '.' && is_digit((*a)[1]);
  *b += **b == '.' && is_digit((*b)[1]);
  while (is_digit(**a) || is_digit(**b)) {
    const int left = is_digit(**a) ? *(*a)++ : '0', right = is_digit(**b) ? *(*b)++ : '0';
    if (left != right) return left - right;
  }
  return 0;
}

static int in_numeric_order(const void *left, const void *right) {
  const char *first = *(char *const *)left, *second = *(char *const *)right;
  for (const char *a = base_name(first), *b = base_name(second); *a || *b;) {
    const int order = is_digit(*a) && is_digit(*b)
                          ? compare_numbers(&a, &b)
                          : tolower((unsigned char)*a++) - tolower((unsigned char)*b++);
    if (order) return order;
  }
  return strcmp(first, second);
}

double number_in_name(const char *path) {
  const char *name = base_name(path), *end = name + strlen(name);
  while (end > name && !is_digit(end[-1])) end--;
  const char *start = end;
  for (int points = 0; start > name; start--) {
    const bool is_point = start[-1] == '.' && start - 1 > name && is_digit(start[-2]) && !points++;
    if (!is_digit(start[-1]) && !is_point) break;
  }
  return start < end ? strtod(start, NULL) : NAN;
}

/* ---- Listing ---- */

bool folder_open(folder *listed, const char *path, failure *why) {
  *listed = (folder){0};
  if (!path) return true;
  string_list names = {0}, *entries = &listed->entries;
  bool ok = join_path(listed->path, "", path, why) && list_folder(path, &names, why);
  for (size_t i = 0; ok && i < names.count; i++) {
    char entry[PATH_BYTES];
    if (names.items[i][0] != '.')
      ok = join_path(entry, path, names.items[i], why) && string_list_add(entries, entry, why);
  }
  string_list_free(&names);
  if (entries->count) qsort(entries->items, entries->count, sizeof(char *), in_numeric_order);
  return ok;
}

void folder_close(folder *listed) { string_list_free(&listed->entries); }

void folder_open_parent(folder *parent, const folder *child) {
  char path[PATH_BYTES];
  failure ignored;
  folder_open(parent, join_path(path, child->path, "..", &ignored) ? path : NULL, &ignored);
}

/* ---- Patterns ---- */

static bool ends_pattern(const char *pattern) { return !*pattern || *pattern == '|'; }

/* On a mismatch, the latest * takes one more letter. */
static bool matches(const char *name, const char *pattern) {
  const char *after_star = NULL, *resume = NULL;
  while (*name || !ends_pattern(pattern)) {
    if (*pattern == '*') {
      after_star = ++pattern, resume = name;
    } else if (*pattern == '#' && is_digit(*name)) {
      name += strspn(name, DIGITS), pattern++;
    } else if (!ends_pattern(pattern) && *pattern != '#' &&
               tolower((unsigned char)*name) == tolower((unsigned char)*pattern)) {
      name++, pattern++;
    } else if (after_star && *resume) {
      pattern = after_star, name = ++resume;
    } else {
      return false;
    }
  }
  return true;
}

static const char *next_pattern(const char *patterns) {
  const char *bar = strchr(patterns, '|');
  return bar ? bar + 1 : NULL;
}

bool is_named(const char *path, const char *patterns) {
  for (; patterns; patterns = next_pattern(patterns))
    if (matches(base_name(path), patterns)) return true;
  return false;
}

const char *folder_find(const folder *listed, const char *patterns) {
  for (; patterns; patterns = next_pattern(patterns))
    for (size_t i = 0; i < listed->entries.count; i++)
      if (matches(base_name(listed->entries.items[i]), patterns)) return listed->entries.items[i];
  return NULL;
}

bool folder_holds(const folder *listed, const char *inner, const char *patterns) {
  folder opened;
  failure ignored;
  const bool holds =
      folder_open(&opened, folder_find(listed, inner), &ignored) && folder_find(&opened, patterns);
  folder_close(&opened);
  return holds;
}

static void filter(folder *listed, const char *patterns, bool keep) {
  string_list *entries = &listed->entries;
  size_t kept = 0;
  for (size_t i = 0; i < entries->count; i++) {
    if (is_named(entries->items[i], patterns) == keep)
      entries->items[kept++] = entries->items[i];
    else
      free(entries->items[i]);
  }
  entries->count = kept;
}

void folder_keep(folder *listed, const char *patterns) { filter(listed, patterns, true); }
void folder_drop(folder *listed, const char *patterns) { filter(listed, patterns, false); }
