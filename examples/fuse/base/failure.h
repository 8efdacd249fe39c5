/* How the programs' functions say what went wrong: they return false or NULL and fill one in. */
#ifndef FUSE_FAILURE_H
#define FUSE_FAILURE_H

#include <stdbool.h>

/** One line for the user, naming the file or argument at fault. */
typedef struct failure {
  char text[2048];
} failure;

#if defined(__GNUC__)
#define PRINTF_LIKE(text, first) __attribute__((format(printf, text, first)))
#else
#define PRINTF_LIKE(text, first)
#endif

PRINTF_LIKE(2, 3) void describe_failure(failure *why, const char *format, ...);

/** For `return FAIL(why, format, ...)`. A macro, so that static analysis sees the false. */
#define FAIL(...) (describe_failure(__VA_ARGS__), false)

#endif
