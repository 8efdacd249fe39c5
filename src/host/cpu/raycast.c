/* Ray casting on the CPU. */
#include "cpu.h"

#define ROWS_PER_RANGE 8

VH_INLINE uint64_t cast_rows_body(const vh_casting *given, size_t begin, size_t end) {
  const vh_casting job = *given;
  vh_cursor cursor = vh_cursor_start();
  for (int u = 0; u < job.width; u++)
    for (int v = (int)begin; v < (int)end; v++) vh_cast_pixel(&job, &job.view, &cursor, u, v);
  return 0;
}
VH_VECTORISED(cast_rows)

void vh_cpu_cast(vh_call *call, const vh_casting *job) {
  vh_cpu_for(call, cast_rows, job, (size_t)job->height, ROWS_PER_RANGE);
}
