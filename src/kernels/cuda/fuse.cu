// Fusion's second kernel, which updates the listed blocks; see grid/fuse.h.
#include "launch.cuh"

namespace {

// A thread takes pairs of voxels, so that it moves 16 bytes at a time.
constexpr uint32_t THREADS = 128, PAIRS = VH_BLOCK_VOXELS / 2 / THREADS;
// For each multiprocessor; more would spill registers.
constexpr uint32_t INTEGRATING_BLOCKS = 8, GROUP_BLOCKS = 6;

// Up to this many new blocks, each counts those below it in the whole list. More are first sorted
// into bins by their codes' top bits, so that the work grows no faster than the frame.
constexpr uint32_t MOST_UNBINNED = 8192;

__device__ uint32_t bin_of(uint64_t code) { return vh_scale(uint32_t(code >> 32), VH_FRESH_BINS); }

__device__ void sort_into_bins(const vh_fusion &job, uint32_t fresh) {
  __shared__ uint32_t cursors[VH_FRESH_BINS + 1];
  auto each_code = [&](auto visit) {
    for (uint32_t first = threadIdx.x; first < fresh; first += 8 * THREADS) {
      uint64_t codes[8];
      for (uint32_t k = 0; k < 8; k++) codes[k] = job.fresh[min(first + k * THREADS, fresh - 1)];
      for (uint32_t k = 0; k < 8; k++)
        if (first + k * THREADS < fresh) visit(codes[k]);
    }
  };
  for (uint32_t bin = threadIdx.x; bin <= VH_FRESH_BINS; bin += THREADS) cursors[bin] = 0;
  __syncthreads();
  each_code([&](uint64_t code) { atomicAdd(&cursors[bin_of(code)], 1); });
  scan_in_place<THREADS>(cursors, VH_FRESH_BINS + 1);
  for (uint32_t bin = threadIdx.x; bin <= VH_FRESH_BINS; bin += THREADS)
    job.state->bins[bin] = cursors[bin];
  __syncthreads();
  each_code([&](uint64_t code) { job.binned[atomicAdd(&cursors[bin_of(code)], 1)] = code; });
  __syncthreads();
}

// The first CUDA block does the frame's bookkeeping beside the others, which saves a kernel. They
// wait for it only for the bins, which it makes before it waits for them.
template <bool Group>
__device__ void keep_books(const vh_fusion &job, const vh_plan &plan, bool needs_bins) {
  if (needs_bins) sort_into_bins(job, plan.fresh);
  if (threadIdx.x) return;
  if (needs_bins) {
    __threadfence();
    vh_atomic_store(&job.state->is_binned, 1);
  }
  while (vh_atomic_load(&job.state->arrived) < gridDim.x - 1) continue;
  Group ? vh_close_group(&job, plan) : vh_close_frame(&job, plan);
}

__device__ void await_bins(const vh_fusion &job) {
  if (threadIdx.x == 0) {
    while (!vh_atomic_load(&job.state->is_binned)) continue;
    __threadfence();
  }
  __syncthreads();
}

// `Top` is as much of a code's top as tells it from the others.
template <class Top>
__device__ uint32_t index_of_new(const vh_fusion &job, const vh_plan &plan, uint64_t code) {
  auto top = [](uint64_t whole) { return Top(whole >> (64 - 8 * sizeof(Top))); };
  const uint64_t *codes = job.fresh;
  uint32_t begin = 0, end = plan.fresh, below = 0;
  if (plan.fresh > MOST_UNBINNED) {
    codes = job.binned;
    begin = job.state->bins[bin_of(code)], end = job.state->bins[bin_of(code) + 1];
  }
#pragma unroll 1
  for (uint32_t i = begin + threadIdx.x; i < end; i += 4 * THREADS)
    for (uint32_t k = 0; k < 4; k++)
      below += (i + k * THREADS < end ? top(codes[i + k * THREADS]) : top(code)) < top(code);
  return vh_free_index(&job, &plan, begin + block_sum<THREADS>(below));
}

// Out of line, since it is rare and long.
__device__ __noinline__ void halve_voxels(uint64_t *shapes, uint64_t *tints, vh_grid_state *state,
                                          uint32_t which) {
  for (; which; which &= which - 1) {
    uint32_t k = vh_lowest_bit(which);
    vh_halve_in_place(shapes, tints, k / 2 * 2 * THREADS + k % 2, state);
  }
}

// What one frame sees of a thread's voxels.
struct Sights {
  float distances[2 * PAIRS];
  vh_pixel pixels[2 * PAIRS];

  template <bool Distorts>
  __device__ void look(const vh_view &view, const vh_images &images, const vh_pixel *converted,
                       vh_block_origin origin) {
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++) {
      int voxel = int(k / 2 * 2 * THREADS | threadIdx.x % THREADS * 2 | k % 2);
      vh_sight sight = vh_project(&view, &images, Distorts, origin, voxel);
      pixels[k] = converted[sight.pixel], distances[k] = sight.depth;
    }
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++) distances[k] = pixels[k].depth - distances[k];
  }

  __device__ bool is_sampled(float band, uint32_t pair) const {
    return vh_is_sampled(band, distances[2 * pair]) | vh_is_sampled(band, distances[2 * pair + 1]);
  }

  __device__ bool is_in_band(float band, uint32_t pair) const {
    return vh_in_band(band, distances[2 * pair]) | vh_in_band(band, distances[2 * pair + 1]);
  }

  // Only a block with a voxel in the band counts, so the sums do not depend on how generous marking
  // is. A barrier.
  __device__ bool block_counts(float band) const {
    bool in_band = false;
#pragma unroll
    for (uint32_t p = 0; p < PAIRS; p++) in_band |= is_in_band(band, p);
    return __syncthreads_or(in_band);
  }

  __device__ vh_voxel sample(const vh_fusion &job, uint32_t k) const {
    return vh_sample(job.band, job.levels_per_voxel, distances[k], pixels[k].color);
  }
};

// A thread's voxels. An old block's are read and written only where a frame reaches them. A new
// one's are written whole.
struct Voxels {
  const vh_fusion &job;
  const size_t first;
  uint64_t shapes[2 * PAIRS] = {}, tints[2 * PAIRS] = {};
  bool holds_shape[PAIRS], holds_tint[PAIRS];

  __device__ Voxels(const vh_fusion &fusion, uint32_t index, bool is_new)
      : job(fusion), first(size_t(index) * VH_BLOCK_VOXELS + 2 * threadIdx.x) {
#pragma unroll
    for (uint32_t p = 0; p < PAIRS; p++)
      holds_shape[p] = is_new, holds_tint[p] = is_new && job.tints;
  }

  __device__ void load(uint32_t p, bool shape, bool tint) {
    if (shape) vh_load_pair(job.shapes + first + 2 * THREADS * p, shapes + 2 * p);
    if (tint) vh_load_pair(job.tints + first + 2 * THREADS * p, tints + 2 * p);
  }

  // Removing a sample may lower the colour's count, also if it has no colour.
  __device__ void reach(const Sights &sights, bool has_color, bool removes) {
#pragma unroll
    for (uint32_t p = 0; p < PAIRS; p++) {
      const bool shape = sights.is_sampled(job.band, p);
      const bool tint = removes ? shape && job.tints : sights.is_in_band(job.band, p) & has_color;
      load(p, shape & !holds_shape[p], tint & !holds_tint[p]);
      holds_shape[p] |= shape, holds_tint[p] |= tint;
    }
  }

  __device__ void store() const {
#pragma unroll
    for (uint32_t p = 0; p < PAIRS; p++) {
      if (holds_shape[p]) vh_store_pair(job.shapes + first + 2 * THREADS * p, shapes + 2 * p);
      if (holds_tint[p]) vh_store_pair(job.tints + first + 2 * THREADS * p, tints + 2 * p);
    }
  }

  __device__ void add(const Sights &sights, bool may_have_changed) {
    uint32_t saturated = 0;
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++)
      saturated |= vh_is_saturated(job.band, sights.distances[k], shapes[k]) << k;
    if (saturated) {
      if (may_have_changed) store();
      halve_voxels(job.shapes + first, job.tints ? job.tints + first : nullptr, job.state,
                   saturated);
#pragma unroll
      for (uint32_t p = 0; p < PAIRS; p++) load(p, holds_shape[p], holds_tint[p]);
    }
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++) {
      const vh_voxel sample = sights.sample(job, k);
      shapes[k] += sample.shape, tints[k] += sample.tint;
    }
  }

  __device__ void subtract(const Sights &sights) {
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++) {
      const vh_voxel rest = vh_voxel_subtract({shapes[k], tints[k]}, sights.sample(job, k));
      shapes[k] = rest.shape, tints[k] = rest.tint;
    }
  }
};

// Fills the shared plan, behind a barrier. Returns false in the first CUDA block, which takes no
// visits.
template <bool Group> __device__ bool agree_on_plan(const vh_fusion &job, vh_plan &plan) {
  if (threadIdx.x == 0) plan = Group ? vh_plan_group(&job) : vh_plan_frame(&job);
  __syncthreads();
  const bool needs_bins = plan.verdict == VH_FITS && plan.fresh > MOST_UNBINNED;
  if (blockIdx.x == 0) return keep_books<Group>(job, plan, needs_bins), false;
  if (threadIdx.x == 0) atomicAdd(&job.state->arrived, 1);
  if (needs_bins) await_bins(job);
  return true;
}

template <bool OnDevice>
__global__ RESIDENT(THREADS, INTEGRATING_BLOCKS) void integrate(const vh_fusion job) {
  __shared__ vh_plan plan;
  __shared__ vh_view read_view;
  await_earlier_kernels();
  const vh_view &view = OnDevice ? read_view : job.view;
  const uint32_t last = 16 * job.map.table.lines - 1; // of the list, which is read ahead
  const uint32_t workers = gridDim.x - 1, worker = blockIdx.x - 1;
  vh_visit next = job.visits[min(worker, last)];
  if (OnDevice) copy_to_shared<THREADS>(&read_view, &job.state->view, 1);
  if (!agree_on_plan<false>(job, plan)) return;
  const bool refused = plan.verdict != VH_FITS;

  for (uint32_t number = worker; number < plan.visits; number += workers) {
    const vh_visit visit = next;
    next = job.visits[min(number + workers, last)];
    const bool is_new = visit.block & VH_NEW_BLOCK;
    const uint32_t index =
        is_new && !refused ? index_of_new<uint32_t>(job, plan, vh_code_of_position(visit.position))
                           : visit.block;
    if (threadIdx.x == 0) vh_settle_visit(&job, &view, visit, refused, index);
    if (refused) continue;
    Sights sights;
    sights.look<false>(view, job.images, job.pixels, vh_origin_of(&view, visit.position));
    Voxels voxels(job, index, is_new);
    voxels.reach(sights, job.images.color, false);
    if (sights.block_counts(job.band))
      voxels.add(sights, false);
    else if (!is_new)
      continue;
    voxels.store();
  }
}

// Returns whether the block changed.
__device__ bool take_shot(const vh_fusion &job, const vh_shot &shot, vh_key key, uint32_t index,
                          Voxels &voxels) {
  const vh_block_origin origin = vh_origin_in_view(&shot.view, key.low);
  Sights sights;
  if (shot.images.lens.distorts)
    sights.look<true>(shot.view, shot.images, job.pixels + shot.first_pixel, origin);
  else
    sights.look<false>(shot.view, shot.images, job.pixels + shot.first_pixel, origin);
  if (shot.action != VH_ACTION_TOUCH)
    voxels.reach(sights, shot.images.color, shot.action == VH_ACTION_REMOVE);
  if (!sights.block_counts(job.band)) return false;
  if (shot.action == VH_ACTION_FUSE)
    voxels.add(sights, true);
  else if (shot.action == VH_ACTION_REMOVE)
    voxels.subtract(sights);
  else if (threadIdx.x == 0)
    vh_bit_set(job.touched, index);
  return true;
}

// Returns the block's index.
__device__ uint32_t run_errand(const vh_fusion &job, const vh_plan &plan, const vh_shot *shots,
                               vh_errand errand) {
  bool changed = errand.index == VH_NONE;
  if (changed) errand.index = index_of_new<uint64_t>(job, plan, vh_code_of_name(errand.name));
  const vh_key key = vh_key_of_name(errand.name);
  Voxels voxels(job, errand.index, changed);
  for (; errand.shots; errand.shots &= errand.shots - 1)
    changed |= take_shot(job, shots[vh_lowest_bit(errand.shots)], key, errand.index, voxels);
  if (changed) voxels.store();
  return errand.index;
}

// Each thread takes and finishes one of the CUDA block's errands, so that those loads and atomics
// overlap. In between, all threads run each errand together.
__global__ RESIDENT(THREADS, GROUP_BLOCKS) void integrate_group(const vh_fusion job) {
  __shared__ vh_plan plan;
  __shared__ vh_shot shots[VH_GROUP_SHOTS];
  __shared__ vh_errand errands[THREADS];
  __shared__ uint32_t indices[THREADS], wanted[THREADS / 32];
  await_earlier_kernels();
  copy_to_shared<THREADS>(shots, job.state->shots, job.shot_count);
  if (!agree_on_plan<true>(job, plan)) return;
  const uint32_t workers = gridDim.x - 1;

  for (uint32_t first = blockIdx.x - 1; first < plan.visits; first += THREADS * workers) {
    const uint32_t number = first + threadIdx.x * workers;
    vh_errand &own = errands[threadIdx.x];
    own =
        number < plan.visits ? vh_take_errand(&job, number, plan.verdict != VH_FITS) : vh_errand{};
    const uint32_t in_warp = __ballot_sync(ALL_LANES, own.name != 0);
    if (lane_id() == 0) wanted[threadIdx.x / 32] = in_warp;
    __syncthreads();
#pragma unroll 1
    for (uint32_t warp = 0; warp < THREADS / 32; warp++)
      for (uint32_t left = wanted[warp]; left; left &= left - 1) {
        const uint32_t at = 32 * warp + vh_lowest_bit(left);
        const uint32_t index = run_errand(job, plan, shots, errands[at]);
        if (threadIdx.x == at) indices[at] = index;
      }
    if (own.name) vh_finish_errand(&job, number, own, indices[threadIdx.x]);
    __syncthreads();
  }
}

} // namespace

void vh_cuda_integrate(vh_call *call, const vh_fusion *job) {
  const uint32_t multiprocessors = call->context->cuda.multiprocessors;
  if (job->round == VH_ROUND_ALONE)
    launch(call, job->view_on_device ? integrate<true> : integrate<false>,
           {multiprocessors * INTEGRATING_BLOCKS, THREADS}, *job);
  else
    launch(call, integrate_group, {multiprocessors * GROUP_BLOCKS, THREADS}, *job);
}
