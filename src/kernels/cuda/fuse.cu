// Fusion in two kernels; see grid/fuse.h for the steps.
#include "launch.cuh"

namespace {

template <bool OnDevice> __device__ const vh_view &view_of(const vh_fusion &job) {
  return OnDevice ? job.state->view : job.view;
}

// ---- Mark ----

constexpr uint32_t TILE_WIDTH = 32, ROWS_EACH = 2, TILE_HEIGHT = WARPS * ROWS_EACH;

// Up to this many new blocks, each counts those below it in the whole list. More are first sorted
// into bins by their codes' top bits, so that the work grows no faster than the frame.
constexpr uint32_t MOST_UNBINNED = 2048;

__device__ uint32_t bin_of(uint32_t code) { return vh_scale(code, VH_FRESH_BINS); }

// The distinct blocks of one tile of pixels, so that the tile asks the table once for each.
struct BlockSet {
  static constexpr uint32_t SIZE = 512;
  uint32_t slots[SIZE], members[SIZE], count;

  // Returns false if there was no room.
  __device__ bool add(uint32_t position) {
    uint32_t slot = vh_scale(position * 0x9e3779b1u, SIZE);
    for (int tries = 0; tries < 16; tries++, slot = (slot + 1) % SIZE) {
      uint32_t held = atomicCAS(&slots[slot], VH_NONE, position);
      if (held == VH_NONE) members[atomicAdd(&count, 1)] = position;
      if (held == VH_NONE || held == position) return true;
    }
    return false;
  }
};

__device__ void sort_into_bins(const vh_fusion &job, uint32_t fresh) {
  __shared__ uint32_t cursors[VH_FRESH_BINS + 1];
  for (uint32_t bin = threadIdx.x; bin <= VH_FRESH_BINS; bin += BLOCK) cursors[bin] = 0;
  __syncthreads();
#pragma unroll 8
  for (uint32_t i = threadIdx.x; i < fresh; i += BLOCK)
    atomicAdd(&cursors[bin_of(__ldcg(job.fresh + i))], 1);
  scan_in_place<BLOCK>(cursors, VH_FRESH_BINS + 1);
  for (uint32_t bin = threadIdx.x; bin <= VH_FRESH_BINS; bin += BLOCK)
    job.state->bins[bin] = cursors[bin];
  __syncthreads();
#pragma unroll 8
  for (uint32_t i = threadIdx.x; i < fresh; i += BLOCK) {
    uint32_t code = __ldcg(job.fresh + i);
    job.binned[atomicAdd(&cursors[bin_of(code)], 1)] = code;
  }
}

// The last CUDA block to get here closes the frame, which saves a kernel.
__device__ void close_frame_if_last(const vh_fusion &job) {
  __shared__ uint32_t to_bin;
  __syncthreads();
  if (threadIdx.x == 0) {
    to_bin = 0;
    __threadfence();
    if (atomicAdd(&job.state->marked, 1) == gridDim.x * gridDim.y - 1) {
      __threadfence();
      vh_close_frame(&job, vh_atomic_load(&job.state->visits), vh_atomic_load(&job.state->fresh));
      to_bin = job.map.state->outcome.added;
    }
  }
  __syncthreads();
  if (to_bin > MOST_UNBINNED) sort_into_bins(job, to_bin);
}

template <bool OnDevice> __global__ RESIDENT(BLOCK, 5) void mark(const vh_fusion job) {
  __shared__ BlockSet set;
  for (uint32_t i = threadIdx.x; i < BlockSet::SIZE; i += BLOCK) set.slots[i] = VH_NONE;
  if (threadIdx.x == 0) set.count = 0;
  await_earlier_kernels();
  const vh_images &images = job.images;
  const vh_view &view = view_of<OnDevice>(job);
  const int u = int(blockIdx.x * TILE_WIDTH + lane_id());
  const int top = int(blockIdx.y * TILE_HEIGHT + threadIdx.x / 32 * ROWS_EACH);
  const bool has_pose = !OnDevice || !job.state->pose_fault;

  vh_pixel pixels[ROWS_EACH];
#pragma unroll
  for (int j = 0; j < int(ROWS_EACH); j++) {
    pixels[j] = {VH_NO_READING, 0};
    if (u >= images.width || top + j >= images.height || !has_pose) continue;
    if (images.color) pixels[j].color = vh_read_color(&images, images.color_step, u, top + j);
    pixels[j].depth = vh_read_depth(&images, images.is_float, u, top + j);
  }
  const vh_site site = vh_site_of(&job.map, VH_NONE, blockIdx.x + blockIdx.y);
  if (blockIdx.x + blockIdx.y + threadIdx.x == 0) vh_open_batch(job.map.state);
  __syncthreads();

  vh_box above = {1, 0};
#pragma unroll
  for (int j = 0; j < int(ROWS_EACH); j++) {
    if (u < images.width && top + j < images.height)
      job.pixels[(top + j) * images.width + u] = pixels[j];
    const vh_box box = vh_pixel_box(&view, job.band, u, top + j, pixels[j].depth);
    const vh_box left = {__shfl_up_sync(ALL_LANES, box.first, 1),
                         __shfl_up_sync(ALL_LANES, box.last, 1)};
    const bool repeats = (lane_id() && vh_box_equal(box, left)) || vh_box_equal(box, above);
    above = box;
    if (repeats) continue;
    for (uint32_t block = box.first; block <= box.last; block = vh_box_next(box, block))
      if (!set.add(block) && !vh_touch_block(&job, &view, site, block)) break;
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < set.count; i += BLOCK)
    vh_touch_block(&job, &view, site, set.members[i]);
  close_frame_if_last(job);
}

// ---- Integrate ----

// A thread takes pairs of voxels, so that it moves 16 bytes at a time.
constexpr uint32_t THREADS = 128, PAIRS = VH_BLOCK_VOXELS / 2 / THREADS, INTEGRATING_BLOCKS = 8;

__device__ uint32_t rank_among_fresh(const vh_fusion &job, uint32_t fresh, uint32_t position) {
  const uint32_t code = vh_mix(position), *codes = job.fresh;
  uint32_t begin = 0, end = fresh, below = 0;
  if (fresh > MOST_UNBINNED) {
    codes = job.binned;
    begin = job.state->bins[bin_of(code)], end = job.state->bins[bin_of(code) + 1];
  }
#pragma unroll 4
  for (uint32_t i = begin + threadIdx.x; i < end; i += THREADS) below += codes[i] < code;
  return begin + block_sum<THREADS>(below);
}

struct Readings {
  float distances[PAIRS][2];
  uint32_t colors[PAIRS][2];
  bool in_band;
};

__device__ uint32_t first_voxel(uint32_t pair) { return 2 * (pair * THREADS + threadIdx.x); }

__device__ Readings read_block(const vh_fusion &job, const vh_view &view, uint32_t position) {
  const vh_block_origin origin = vh_origin_of(&view, position);
  Readings readings = {};
#pragma unroll
  for (uint32_t k = 0; k < 2 * PAIRS; k++) {
    vh_sight sight = vh_project(&view, job.images.width, job.images.height, origin,
                                int(first_voxel(k / 2) + k % 2));
    vh_pixel pixel = job.pixels[sight.pixel];
    readings.distances[k / 2][k % 2] = pixel.depth - sight.depth;
    readings.colors[k / 2][k % 2] = pixel.color;
    readings.in_band |= vh_in_band(job.band, pixel.depth - sight.depth);
  }
  return readings;
}

// Old blocks are read and written only where they gain something. New ones are written whole.
__device__ void add_readings(const vh_fusion &job, const Readings &readings, size_t first,
                             bool is_new, bool counts) {
  uint64_t shapes[PAIRS][2] = {}, tints[PAIRS][2] = {};
  bool sampled[PAIRS], tinted[PAIRS];
#pragma unroll
  for (uint32_t p = 0; p < PAIRS; p++) {
    const float *d = readings.distances[p];
    sampled[p] = vh_is_sampled(job.band, d[0]) || vh_is_sampled(job.band, d[1]);
    tinted[p] = job.images.color && (vh_in_band(job.band, d[0]) || vh_in_band(job.band, d[1]));
    if (sampled[p] && !is_new) vh_load_pair(job.shapes + first + first_voxel(p), shapes[p]);
    if (tinted[p] && !is_new) vh_load_pair(job.tints + first + first_voxel(p), tints[p]);
  }
#pragma unroll
  for (uint32_t p = 0; p < PAIRS; p++) {
    const size_t at = first + first_voxel(p);
#pragma unroll
    for (uint32_t k = 0; k < 2; k++) {
      const float distance = counts ? readings.distances[p][k] : VH_NO_READING;
      if (vh_is_saturated(job.band, distance, shapes[p][k])) {
        const vh_voxel halved = vh_halve_in_place(&job, at + k);
        shapes[p][k] = halved.shape, tints[p][k] = halved.tint;
      }
      vh_voxel sample = vh_sample(job.band, job.levels_per_voxel, distance, readings.colors[p][k]);
      shapes[p][k] += sample.shape, tints[p][k] += sample.tint;
    }
    if (sampled[p] || is_new) vh_store_pair(job.shapes + at, shapes[p]);
    if (tinted[p] || (is_new && job.tints)) vh_store_pair(job.tints + at, tints[p]);
  }
}

template <bool OnDevice>
__global__ RESIDENT(THREADS, INTEGRATING_BLOCKS) void integrate(const vh_fusion job) {
  await_earlier_kernels();
  const vh_view &view = view_of<OnDevice>(job);
  const uint32_t last = 16 * job.map.table.lines - 1; // of the list, which is read ahead
  vh_visit next = job.visits[min(blockIdx.x, last)];
  const vh_outcome outcome = job.map.state->outcome;
  for (uint32_t number = blockIdx.x, count = job.state->planned_visits; number < count;
       number += gridDim.x) {
    const vh_visit visit = next;
    next = job.visits[min(number + gridDim.x, last)];
    if (outcome.refused) {
      if (threadIdx.x == 0) vh_settle_visit(&job, &view, visit, true, 0);
      continue;
    }
    const Readings readings = read_block(job, view, visit.position);
    const bool is_new = visit.block & VH_NEW_BLOCK;
    const uint32_t index =
        is_new ? outcome.size_before + rank_among_fresh(job, outcome.added, visit.position)
               : visit.block;
    if (threadIdx.x == 0) vh_settle_visit(&job, &view, visit, false, index);
    // Only a block with a voxel in the band counts, so the sums do not depend on how generous
    // marking is.
    const bool counts = __syncthreads_or(readings.in_band);
    if (counts || is_new)
      add_readings(job, readings, size_t(index) * VH_BLOCK_VOXELS, is_new, counts);
  }
}

} // namespace

void vh_cuda_mark(vh_call *call, const vh_fusion *job) {
  const dim3 tiles(VH_DIV_UP(job->images.width, TILE_WIDTH),
                   VH_DIV_UP(job->images.height, TILE_HEIGHT));
  launch(call, job->view_on_device ? mark<true> : mark<false>, {tiles}, *job);
}

void vh_cuda_integrate(vh_call *call, const vh_fusion *job) {
  launch(call, job->view_on_device ? integrate<true> : integrate<false>,
         {call->context->cuda.multiprocessors * INTEGRATING_BLOCKS, THREADS}, *job);
}
