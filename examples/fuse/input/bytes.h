/* Whole files, in memory that grows as needed and is kept from one to the next. */
#ifndef FUSE_BYTES_H
#define FUSE_BYTES_H

#include "base/failure.h"

#include <stddef.h>
#include <stdint.h>

typedef struct byte_array {
  uint8_t *bytes;
  size_t size, capacity;
} byte_array;

/** Sets the size and leaves the bytes undefined. `path` is for messages. */
bool bytes_resize(byte_array *array, size_t size, const char *path, failure *why);

/** Reads a file, with a zero after it. One of over `most` bytes is refused unread. */
bool read_bytes(const char *path, size_t most, byte_array *array, failure *why);

#endif
