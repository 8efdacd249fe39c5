// The distance field's sweep: a warp for each tile.
#include "kernels/esdf/sweep.h"
#include "launch.cuh"

namespace {

__global__ RESIDENT(BLOCK, 4) void sweep(const vh_sweeping job) {
  await_earlier_kernels();
  const uint32_t item = blockIdx.x * WARPS + threadIdx.x / 32;
  if (item < *job.to.queue.count) vh_sweep_tile(&job, job.to.queue.tiles[item], lane_id());
}

} // namespace

void vh_cuda_sweep(vh_call *call, const vh_sweeping *job, size_t most_tiles) {
  launch(call, sweep, {uint32_t(VH_DIV_UP(most_tiles, WARPS))}, *job);
}
