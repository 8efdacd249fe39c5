/* Puts the arrays of a call in host or device memory, and brings its outputs back. */
#ifndef TESTS_STAGE_H
#define TESTS_STAGE_H

#include "harness.h"

typedef enum placement {
  ON_HOST,
  ON_DEVICE,
  SHIFTED, /* on the device, one element past an aligned address, which wide loads must allow for */
  MIXED,   /* each array draws one of the above */
  PLACEMENTS
} placement;

extern const char *const placement_names[PLACEMENTS];

#define POISON 0x55 /* every byte of an output before the call */

typedef struct staged_array {
  const void *source; /* of an input */
  uint8_t *mirror;    /* of an output, with guard bytes on both sides */
  vh_buffer buffer;   /* empty on the host */
  size_t shift, bytes;
  void *data;
} staged_array;

/* Set the first three fields and leave the rest zero. */
typedef struct stage {
  vh_context *context;
  placement where;
  rng random;
  size_t count;
  staged_array arrays[VH_MAP_MAX_BUFFERS + 8];
} stage;

/* An input that holds what `source` does; NULL gives NULL. `source` must outlive the stage. */
const void *stage_in(stage *s, const void *source, size_t bytes, size_t alignment);
void *stage_out(stage *s, size_t bytes, size_t alignment);

/* Copies the inputs from their sources again and poisons the outputs, at the same addresses. */
void stage_refresh(stage *s);

/* A host copy of an output, which the stage owns. Fails if a byte around the output was written. */
const void *stage_read(stage *s, const void *output);

void stage_free(stage *s);

#endif
