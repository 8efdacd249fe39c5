/* Starves a call of memory, so that each of its allocations fails in turn. */
#ifndef TESTS_SQUEEZE_H
#define TESTS_SQUEEZE_H

#include "harness.h"

/* A context on the same device, with a memory limit. */
vh_context *open_limited(const vh_context *like);

/* Calls `attempt` on such a context with ever more memory free, until it succeeds. After each
 * failure, `check_unchanged` runs with plenty. Returns the number of failures. */
size_t squeeze(vh_context *limited, vh_status (*attempt)(void *subject),
               void (*check_unchanged)(void *subject), void *subject);

#endif
