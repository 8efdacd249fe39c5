#include "bytes.h"

#include <errno.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

bool bytes_resize(byte_array *array, size_t size, const char *path, failure *why) {
  if (size >= array->capacity) {
    free(array->bytes);
    array->bytes = malloc(size + size / 16 + 1); /* the next scan is about as long */
    array->capacity = array->bytes ? size + size / 16 + 1 : 0;
    if (!array->bytes) return FAIL(why, "%s: out of memory for %zu bytes", path, size);
  }
  array->size = size;
  return true;
}

static bool read_open_file(FILE *file, const char *path, size_t most, byte_array *array,
                           failure *why) {
  /* A folder opens and seeks, and only a read tells it from a file. */
  const bool is_readable = fgetc(file) != EOF || !ferror(file);
  const long size = is_readable && fseek(file, 0, SEEK_END) == 0 ? ftell(file) : -1;
  if (size < 0 || fseek(file, 0, SEEK_SET) != 0) return FAIL(why, "%s: %s", path, strerror(errno));
  if ((size_t)size > most)
    return FAIL(why, "%s: has %ld bytes, and the limit is %zu; divide it", path, size, most);
  if (!bytes_resize(array, (size_t)size, path, why)) return false;
  array->size = fread(array->bytes, 1, array->size, file);
  array->bytes[array->size] = 0;
  return !ferror(file) || FAIL(why, "%s: %s", path, strerror(errno));
}

bool read_bytes(const char *path, size_t most, byte_array *array, failure *why) {
  FILE *file = fopen(path, "rb");
  if (!file) return FAIL(why, "%s: %s", path, strerror(errno));
  const bool ok = read_open_file(file, path, most, array, why);
  fclose(file);
  return ok;
}
