/* A user's allocator that counts what it hands out, and refuses when told to. */
#ifndef TESTS_LEDGER_H
#define TESTS_LEDGER_H

#include "harness.h"

typedef struct ledger {
  vh_context *source; /* of plain memory on the device */
  _Atomic size_t bytes, requests;
  _Atomic size_t peak_bytes;          /* exact while one thread allocates */
  size_t first_refused, last_refused; /* requests, counting from 1 */
  size_t shift;                       /* added to each address, to spoil its alignment */
  void *_Atomic stream;               /* of the latest callback */
} ledger;

ledger *ledger_open(vh_device_kind device);
/* Fails the case if a byte is still out. */
void ledger_close(ledger *l);

/* For a context that takes its memory from the ledger. */
vh_context_options ledger_options(ledger *l);

/* Runs `body` on a new context under each allocator that the device has. `options` gives the other
 * fields. */
void under_each_allocator(const vh_context *like, vh_context_options options,
                          void (*body)(vh_context *context));

#endif
