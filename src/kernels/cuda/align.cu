// Alignment in two kernels, each of which runs all its iterations; see track/align.h.
#include <cooperative_groups.h>

#include "launch.cuh"

namespace {

constexpr uint32_t THREADS = 320; // few, since each holds every sum in registers

// What a block knows. In `refine` every block takes the same steps, which spares a second barrier.
struct Progress {
  vh_estimate estimate;
  vh_warp warp;
  double sums[VH_SUMS];
  int64_t by_warp[THREADS / 32][VH_SUMS];
};

// Sums the first `Count` values over the warp. Each round, a lane hands half of its values to its
// partner, so there is about one shuffle for each value, not five. Its own start at `first`, and
// those from `end` up are padding.
template <int Count, int Apart>
__device__ void sum_over_warp(int64_t *values, int first, int end, int64_t *totals) {
  if constexpr (Apart == 0) {
    VH_EACH(k, Count) if (first + k < end) totals[first + k] = values[k];
  } else {
    constexpr int HALF = (Count + 1) / 2;
    const bool upper = lane_id() & Apart;
    VH_EACH(k, HALF) {
      const int64_t low = values[k], high = HALF + k < Count ? values[HALF + k] : 0;
      values[k] = (upper ? high : low) + __shfl_xor_sync(ALL_LANES, upper ? low : high, Apart);
    }
    sum_over_warp<HALF, Apart / 2>(values, upper ? first + HALF : first,
                                   upper ? end : min(end, first + HALF), totals);
  }
}

// Thread i returns the i-th sum over this block's share of the level, of `blocks` shares.
__device__ int64_t sum_share(const vh_pyramids &pyramids, Progress &progress, uint32_t block,
                             uint32_t blocks) {
  const vh_warp &warp = progress.warp;
  const uint32_t pixels = vh_level_pixels(&warp.level), first = warp.level.first;
  const uint32_t start = (threadIdx.x / 32 * blocks + block) * 32; // warps are dealt out in turn
  int64_t *totals = progress.by_warp[threadIdx.x / 32];
  if (start < pixels) {
    int64_t sums[VH_SUMS] = {};
#pragma unroll 1
    for (uint32_t pixel = start + lane_id(); pixel < pixels; pixel += blocks * THREADS) {
      const vh_terms terms = vh_pixel_terms(&warp, pyramids.facets + warp.first_facet,
                                            pyramids.frame + first + pixel, int(pixel));
      for (const auto &row : terms.rows)
        VH_EACH(i, 7) VH_EACH(j, VH_MIN(i + 1, 6)) sums[VH_LOWER(i, j)] += int64_t(row[i]) * row[j];
      VH_EACH(i, VH_TALLIES) sums[VH_PRODUCTS + i] += uint32_t(terms.tallies[i]);
    }
    sum_over_warp<VH_SUMS, 16>(sums, 0, VH_SUMS, totals);
  } else {
    for (uint32_t i = lane_id(); i < VH_SUMS; i += 32) totals[i] = 0;
  }
  __syncthreads();
  int64_t sum = 0;
  if (threadIdx.x < VH_SUMS)
    for (const auto &each : progress.by_warp) sum += each[threadIdx.x];
  return sum;
}

template <bool Searching> __global__ __launch_bounds__(THREADS) void align(const vh_alignment job) {
  __shared__ Progress progress;
  await_earlier_kernels();
  const uint32_t block = Searching ? 0 : blockIdx.x, blocks = Searching ? 1 : gridDim.x;
  const double depth = vh_mean_depth(&job);
  if (threadIdx.x == 0)
    progress.estimate = Searching ? vh_seed(&job, int(blockIdx.x), depth) : vh_choose(&job);
  for (uint32_t round = 0;; round++) {
    if (threadIdx.x == 0 && !vh_is_done(&progress.estimate, Searching))
      progress.warp = vh_warp_of(&job, &progress.estimate, depth);
    __syncthreads();
    if (vh_is_done(&progress.estimate, Searching)) break;
    int64_t sum = sum_share(job.pyramids, progress, block, blocks);
    if (blocks > 1) {
      uint64_t *total = reinterpret_cast<uint64_t *>(job.work->sums[round]) + threadIdx.x % VH_SUMS;
      if (sum) vh_atomic_add64(total, uint64_t(sum));
#if __CUDA_ARCH__ >= 600
      cooperative_groups::this_grid().sync();
#endif
      if (threadIdx.x < VH_SUMS) sum = int64_t(vh_atomic_load64(total));
    }
    if (threadIdx.x < VH_SUMS) progress.sums[threadIdx.x] = double(sum);
    __syncthreads();
    if (threadIdx.x == 0) vh_advance(&job, &progress.warp, progress.sums, &progress.estimate);
  }
  if (threadIdx.x || block) return;
  if (Searching)
    job.work->candidates[blockIdx.x] = progress.estimate;
  else
    vh_conclude(&job, &progress.estimate, progress.sums);
}

} // namespace

// Where blocks cannot wait for each other, one does it all.
void vh_cuda_align(vh_call *call, const vh_alignment *job) {
  const vh_cuda_device &device = call->context->cuda;
  launch(call, align<true>, {VH_SEARCHERS, THREADS}, *job);
  launch(call, align<false>,
         {device.cooperative ? device.multiprocessors : 1, THREADS, 0, device.cooperative}, *job);
}
