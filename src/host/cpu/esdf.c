/* The distance field's sweep, in the widest vectors that the processor has. */
#include "cpu.h"

VH_INLINE uint64_t sweep_tiles_body(const vh_sweeping *job, size_t begin, size_t end) {
  const vh_sweeping own = *job;
  for (size_t item = begin; item < end; item++) vh_sweep_tile(&own, own.to.queue.tiles[item], 0);
  return 0;
}
VH_VECTORISED(sweep_tiles)

void vh_cpu_sweep(vh_call *call, const vh_sweeping *job, size_t most_tiles) {
  (void)most_tiles;
  vh_cpu_for(call, sweep_tiles, job, *job->to.queue.count, 64);
}
