/* vh_map_reduce against sums in long double. */
#ifndef TESTS_REDUCTION_H
#define TESTS_REDUCTION_H

#include "support/stage.h"

enum { COUNTS, SUMS, MINS, MAXS, MEANS, OUTPUTS, ALL_OUTPUTS = (1 << OUTPUTS) - 1 };

typedef struct reduce_call {
  vh_reduction host, placed;
  void *outputs[OUTPUTS];
  stage arrays;
} reduce_call;

/* Places the host inputs of `inputs`, and the outputs whose bit is in `wanted`. */
reduce_call reduce_prepare(stage arrays, vh_reduction inputs, unsigned wanted);
/* Compares the outputs with what the header promises for the host inputs. */
void reduce_check(reduce_call *c);
void reduce_check_same_bits(reduce_call *got, reduce_call *want);

/* Prepares, runs and checks. The caller frees `arrays` of the result. */
reduce_call reduce_checked(vh_map *map, stage arrays, vh_reduction inputs, unsigned wanted);

/* Both are to be freed. A few of the rows are out of range; floats span many magnitudes. */
int32_t *random_rows(rng *r, size_t count, size_t rows, size_t mean_run);
void *random_values(rng *r, vh_value_type type, size_t count);

#endif
