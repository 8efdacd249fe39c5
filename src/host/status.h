/* Failing with a message, and the structs that carry their own size. */
#ifndef VH_HOST_STATUS_H
#define VH_HOST_STATUS_H

#include <stdarg.h>
#include <voxhash/core.h>

#include "platform.h"

#define VH_MESSAGE_BYTES 1024

/* Sets the thread's message and returns `status`. */
vh_status vh_fail(vh_status status, const char *format, ...) VH_PRINTF(2, 3);
vh_status vh_fail_list(vh_status status, const char *format, va_list arguments) VH_PRINTF(2, 0);

/* Returns VH_ERROR_INVALID_ARGUMENT with a message from the calling function, unless `holds`. */
#define VH_REQUIRE(holds, ...)                                                                     \
  do {                                                                                             \
    if (!(holds)) {                                                                                \
      vh_fail(VH_ERROR_INVALID_ARGUMENT, __VA_ARGS__);                                             \
      return VH_ERROR_INVALID_ARGUMENT;                                                            \
    }                                                                                              \
  } while (0)

#define VH_NOT_NULL(argument) VH_REQUIRE(argument, "%s: `%s` is NULL", __func__, #argument)

#define VH_TRY(call)                                                                               \
  do {                                                                                             \
    vh_status tried = (call);                                                                      \
    if (tried != VH_OK) return tried;                                                              \
  } while (0)

/* Copies a caller's struct, or NULL, into ours; fields that the caller's lacks are zero. */
vh_status vh_read_struct(void *ours, size_t our_size, const void *theirs, const char *type);
#define VH_READ_STRUCT(type, ours, theirs) vh_read_struct(ours, sizeof(type), theirs, #type)

/* Fills as much of a caller's struct as it has. */
vh_status vh_write_struct(void *theirs, const void *ours, size_t our_size, const char *type);
#define VH_WRITE_STRUCT(type, theirs, ours) vh_write_struct(theirs, ours, sizeof(type), #type)

#endif
