// Fusion in two kernels; see grid/fuse.h for the steps.
#include "launch.cuh"

namespace {

template <bool OnDevice> __device__ const vh_view &view_of(const vh_fusion &job) {
  return OnDevice ? job.state->view : job.view;
}

// ---- Mark ----

constexpr uint32_t TILE_WIDTH = 32, ROWS_EACH = 2, TILE_HEIGHT = WARPS * ROWS_EACH;
constexpr uint32_t TILE_PIXELS = TILE_WIDTH * TILE_HEIGHT;

// A list that drops an item if it is the latest one with its hash. Some repeats get through, which
// costs time and changes nothing.
template <class T, uint32_t Size> struct Distinct {
  T latest[Size], items[Size];
  uint32_t count;

  __device__ void clear() {
    for (uint32_t i = threadIdx.x; i < Size; i += BLOCK) latest[i] = ~T(0);
    if (threadIdx.x == 0) count = 0;
  }

  // Returns false if there was no room.
  __device__ bool add(T item, uint32_t hash) {
    if (atomicExch(&latest[vh_scale(hash * 0x9e3779b1u, Size)], item) == item) return true;
    uint32_t at = atomicAdd(&count, 1);
    if (at < Size) items[at] = item;
    return at < Size;
  }
};

// Eight threads share a box, by the parity of its blocks' coordinates. Most boxes span two blocks
// or fewer on each axis, and then no thread has more than one.
template <class Visit> __device__ void visit_share(vh_box box, uint32_t eighth, Visit visit) {
  const uint32_t span = box.last - box.first;
#pragma unroll 1
  for (uint32_t z = eighth >> 2; z <= span >> 20; z += 2)
#pragma unroll 1
    for (uint32_t y = eighth >> 1 & 1; y <= (span >> 10 & 1023); y += 2)
#pragma unroll 1
      for (uint32_t x = eighth & 1; x <= (span & 1023); x += 2)
        if (!visit(box.first + (z << 20 | y << 10 | x))) return;
}

// A tile of pixels gathers its distinct boxes, then their distinct blocks, and only then asks the
// table.
template <bool OnDevice> __global__ RESIDENT(BLOCK, 5) void mark(const vh_fusion job) {
  __shared__ Distinct<unsigned long long, TILE_PIXELS> boxes;
  __shared__ Distinct<uint32_t, 512> blocks;
  boxes.clear();
  blocks.clear();
  __syncthreads();
  await_earlier_kernels();
  const vh_images &images = job.images;
  const vh_view &view = view_of<OnDevice>(job);
  if (OnDevice && job.state->pose_fault) return;
  if (blockIdx.x + blockIdx.y + threadIdx.x == 0) job.state->is_binned = 0;

  // Threads past the image's edge repeat its last pixels.
  const int own_u = int(blockIdx.x * TILE_WIDTH + lane_id()), u = min(own_u, images.width - 1);
  const int top = int(blockIdx.y * TILE_HEIGHT + threadIdx.x / 32 * ROWS_EACH);
  vh_pixel pixels[ROWS_EACH] = {};
  auto each_row = [&](auto visit) {
#pragma unroll
    for (int j = 0; j < int(ROWS_EACH); j++) visit(pixels[j], min(top + j, images.height - 1), j);
  };
  if (images.color)
    each_row([&](vh_pixel &pixel, int v, int) {
      pixel.color = vh_read_color(&images, images.color_step, u, v);
    });
  each_row([&](vh_pixel &pixel, int v, int) {
    pixel.depth = vh_read_depth(&images, images.is_float, u, v);
  });
  const vh_site site = vh_site_of(&job.map, VH_NONE, blockIdx.x + blockIdx.y);

  vh_box above = {1, 0};
  each_row([&](vh_pixel &pixel, int v, int j) {
    if (own_u == u && top + j == v) job.pixels[v * images.width + u] = pixel;
    const vh_box box = vh_pixel_box(&view, job.band, u, v, pixel.depth);
    const vh_box left = {__shfl_up_sync(ALL_LANES, box.first, 1),
                         __shfl_up_sync(ALL_LANES, box.last, 1)};
    if (box.first <= box.last && !(lane_id() && vh_box_equal(box, left)) &&
        !vh_box_equal(box, above))
      boxes.add(uint64_t(box.last) << 32 | box.first, box.first * 0x85ebca6bu + box.last);
    above = box;
  });
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < 8 * boxes.count; i += BLOCK)
    visit_share({uint32_t(boxes.items[i / 8]), uint32_t(boxes.items[i / 8] >> 32)}, i % 8,
                [&](uint32_t block) {
                  return blocks.add(block, block) || vh_touch_block(&job, &view, site, block);
                });
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < min(blocks.count, 512u); i += BLOCK)
    vh_touch_block(&job, &view, site, blocks.items[i]);
}

// ---- Integrate ----

// A thread takes pairs of voxels, so that it moves 16 bytes at a time.
constexpr uint32_t THREADS = 128, PAIRS = VH_BLOCK_VOXELS / 2 / THREADS;
constexpr uint32_t INTEGRATING_BLOCKS = 8; // for each multiprocessor; more would spill registers

// Up to this many new blocks, each counts those below it in the whole list. More are first sorted
// into bins by their codes' top bits, so that the work grows no faster than the frame.
constexpr uint32_t MOST_UNBINNED = 8192;

__device__ uint32_t bin_of(uint32_t code) { return vh_scale(code, VH_FRESH_BINS); }

__device__ void sort_into_bins(const vh_fusion &job, uint32_t fresh) {
  __shared__ uint32_t cursors[VH_FRESH_BINS + 1];
  auto each_code = [&](auto visit) {
    for (uint32_t first = threadIdx.x; first < fresh; first += 8 * THREADS) {
      uint32_t codes[8];
      for (uint32_t k = 0; k < 8; k++) codes[k] = job.fresh[min(first + k * THREADS, fresh - 1)];
      for (uint32_t k = 0; k < 8; k++)
        if (first + k * THREADS < fresh) visit(codes[k]);
    }
  };
  for (uint32_t bin = threadIdx.x; bin <= VH_FRESH_BINS; bin += THREADS) cursors[bin] = 0;
  __syncthreads();
  each_code([&](uint32_t code) { atomicAdd(&cursors[bin_of(code)], 1); });
  scan_in_place<THREADS>(cursors, VH_FRESH_BINS + 1);
  for (uint32_t bin = threadIdx.x; bin <= VH_FRESH_BINS; bin += THREADS)
    job.state->bins[bin] = cursors[bin];
  __syncthreads();
  each_code([&](uint32_t code) { job.binned[atomicAdd(&cursors[bin_of(code)], 1)] = code; });
  __syncthreads();
}

// The first CUDA block does the frame's bookkeeping beside the others, which saves a kernel. They
// wait for it only for the bins, which it makes before it waits for them.
__device__ void keep_books(const vh_fusion &job, const vh_plan &plan, bool needs_bins) {
  if (needs_bins) sort_into_bins(job, plan.fresh);
  if (threadIdx.x) return;
  if (needs_bins) {
    __threadfence();
    vh_atomic_store(&job.state->is_binned, 1);
  }
  while (vh_atomic_load(&job.state->arrived) < gridDim.x - 1) continue;
  vh_close_frame(&job, plan);
}

__device__ void await_bins(const vh_fusion &job) {
  if (threadIdx.x == 0) {
    while (!vh_atomic_load(&job.state->is_binned)) continue;
    __threadfence();
  }
  __syncthreads();
}

__device__ uint32_t rank_among_fresh(const vh_fusion &job, uint32_t fresh, uint32_t position) {
  const uint32_t code = vh_mix(position), *codes = job.fresh;
  uint32_t begin = 0, end = fresh, below = 0;
  if (fresh > MOST_UNBINNED) {
    codes = job.binned;
    begin = job.state->bins[bin_of(code)], end = job.state->bins[bin_of(code) + 1];
  }
#pragma unroll 1
  for (uint32_t i = begin + threadIdx.x; i < end; i += 4 * THREADS)
    for (uint32_t k = 0; k < 4; k++)
      below += (i + k * THREADS < end ? codes[i + k * THREADS] : code) < code;
  return begin + block_sum<THREADS>(below);
}

// Out of line, since it is rare and long.
__device__ __noinline__ void halve_voxels(uint64_t *shapes, uint64_t *tints, vh_grid_state *state,
                                          uint32_t which) {
  for (; which; which &= which - 1) {
    uint32_t k = vh_lowest_bit(which);
    vh_halve_in_place(shapes, tints, k / 2 * 2 * THREADS + k % 2, state);
  }
}

// Old blocks are read and written only where they gain something. New ones are written whole.
__device__ void integrate_block(const vh_fusion &job, const vh_view &view, uint32_t position,
                                uint32_t index, bool is_new) {
  const vh_block_origin origin = vh_origin_of(&view, position);
  const size_t first = size_t(index) * VH_BLOCK_VOXELS + 2 * threadIdx.x;
  float distances[2 * PAIRS];
  vh_pixel pixels[2 * PAIRS];
#pragma unroll
  for (uint32_t k = 0; k < 2 * PAIRS; k++) {
    int voxel = int(k / 2 * 2 * THREADS | threadIdx.x % THREADS * 2 | k % 2);
    vh_sight sight = vh_project(&view, job.images.width, job.images.height, origin, voxel);
    pixels[k] = job.pixels[sight.pixel], distances[k] = sight.depth;
  }
  bool in_band = false, sampled[PAIRS] = {}, tinted[PAIRS] = {};
#pragma unroll
  for (uint32_t k = 0; k < 2 * PAIRS; k++) {
    distances[k] = pixels[k].depth - distances[k];
    in_band |= vh_in_band(job.band, distances[k]);
    sampled[k / 2] |= vh_is_sampled(job.band, distances[k]);
    tinted[k / 2] |= vh_in_band(job.band, distances[k]) & (job.images.color != nullptr);
  }
  uint64_t shapes[2 * PAIRS] = {}, tints[2 * PAIRS] = {};
  auto load = [&] {
#pragma unroll
    for (uint32_t p = 0; p < PAIRS; p++) {
      if (sampled[p] && !is_new) vh_load_pair(job.shapes + first + 2 * THREADS * p, shapes + 2 * p);
      if (tinted[p] && !is_new) vh_load_pair(job.tints + first + 2 * THREADS * p, tints + 2 * p);
    }
  };
  load();
  // Only a block with a voxel in the band counts, so the sums do not depend on how generous marking
  // is.
  if (__syncthreads_or(in_band)) {
    uint32_t saturated = 0;
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++)
      saturated |= vh_is_saturated(job.band, distances[k], shapes[k]) << k;
    if (saturated) {
      halve_voxels(job.shapes + first, job.tints ? job.tints + first : nullptr, job.state,
                   saturated);
      load();
    }
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++) {
      vh_voxel sample = vh_sample(job.band, job.levels_per_voxel, distances[k], pixels[k].color);
      shapes[k] += sample.shape, tints[k] += sample.tint;
    }
  } else if (!is_new) {
    return;
  }
#pragma unroll
  for (uint32_t p = 0; p < PAIRS; p++) {
    if (sampled[p] || is_new) vh_store_pair(job.shapes + first + 2 * THREADS * p, shapes + 2 * p);
    if (tinted[p] || (is_new && job.tints))
      vh_store_pair(job.tints + first + 2 * THREADS * p, tints + 2 * p);
  }
}

template <bool OnDevice>
__global__ RESIDENT(THREADS, INTEGRATING_BLOCKS) void integrate(const vh_fusion job) {
  __shared__ vh_plan plan;
  await_earlier_kernels();
  const vh_view &view = view_of<OnDevice>(job);
  const uint32_t last = 16 * job.map.table.lines - 1; // of the list, which is read ahead
  const uint32_t workers = gridDim.x - 1, worker = blockIdx.x - 1;
  vh_visit next = job.visits[min(worker, last)];
  if (threadIdx.x == 0) plan = vh_plan_frame(&job);
  __syncthreads();
  const bool refused = plan.verdict != VH_FITS, needs_bins = !refused && plan.fresh > MOST_UNBINNED;
  if (blockIdx.x == 0) return keep_books(job, plan, needs_bins);
  if (threadIdx.x == 0) atomicAdd(&job.state->arrived, 1);
  if (needs_bins) await_bins(job);

  for (uint32_t number = worker; number < plan.visits; number += workers) {
    const vh_visit visit = next;
    next = job.visits[min(number + workers, last)];
    const bool is_new = visit.block & VH_NEW_BLOCK;
    const uint32_t index =
        is_new && !refused ? plan.size_before + rank_among_fresh(job, plan.fresh, visit.position)
                           : visit.block;
    if (threadIdx.x == 0) vh_settle_visit(&job, &view, visit, refused, index);
    if (!refused) integrate_block(job, view, visit.position, index, is_new);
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
