/* Holding a stream up and waiting for it. Both do nothing for a context on the CPU. */
#ifndef TESTS_STREAM_H
#define TESTS_STREAM_H

#include "harness.h"

/* Makes the stream's later work start late, so that work which strays from it runs out of order. */
void delay_stream(const vh_context *context, void *stream);
void await_stream(const vh_context *context, void *stream);

#endif
