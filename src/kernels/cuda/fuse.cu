// Fusion's second kernel, which updates the listed blocks; see grid/fuse.h.
#include "launch.cuh"

namespace {

// A thread takes pairs of voxels, so that it moves 16 bytes at a time.
constexpr uint32_t THREADS = 128, PAIRS = VH_BLOCK_VOXELS / 2 / THREADS;
// For each multiprocessor; more would spill registers.
constexpr uint32_t INTEGRATING_BLOCKS = 10, GROUP_BLOCKS = 6;

// What a CUDA block reads of marking's counts, before the first block clears them.
struct Briefing {
  vh_plan plan;
  uint32_t is_backward;
  uint4 bins[THREADS];
  static_assert(4 * THREADS == VH_FRESH_BINS);

  // A barrier. Returns whether this CUDA block has visits. The first has none: it does the frame's
  // bookkeeping beside the others, which saves a kernel.
  template <bool Group> __device__ bool take(const vh_fusion &job) {
    uint4 *counted = reinterpret_cast<uint4 *>(job.state->bins) + threadIdx.x;
    const uint4 own = *counted;
    if (threadIdx.x == 32) is_backward = job.state->is_backward;
    if (threadIdx.x == 0) plan = Group ? vh_plan_group(&job) : vh_plan_frame(&job);
    bins[threadIdx.x] = own;
    __syncthreads();
    // Those without a visit need not be waited for: counts that were cleared tell them the same.
    const uint32_t busy = min(plan.visits, gridDim.x - 1), worker = blockIdx.x - 1;
    if (blockIdx.x) {
      if (worker < busy && threadIdx.x == THREADS - 1)
        atomicAdd(job.state->arrived[worker % VH_ARRIVAL_SHARDS], 1);
      return worker < busy;
    }
    if (threadIdx.x < min(busy, VH_ARRIVAL_SHARDS)) {
      uint32_t *arrived = job.state->arrived[threadIdx.x];
      while (vh_atomic_load(arrived) < VH_DIV_UP(busy - threadIdx.x, VH_ARRIVAL_SHARDS)) continue;
      *arrived = 0;
    }
    __syncthreads();
    *counted = {};
    if (threadIdx.x) return false;
    Group ? vh_close_group(&job, plan) : vh_close_frame(&job, plan);
    job.state->is_backward = ~is_backward;
    return false;
  }

  // Counts the lower codes: those of the earlier bins, and some of its own. Only if that has
  // overflowed must it go through them all. A barrier.
  __device__ uint32_t index_of_new(const vh_fusion &job, uint64_t code) const {
    const uint32_t *counts = &bins->x, bin = vh_bin_of(code), room = vh_bin_room(job.map.capacity);
    const bool is_whole = counts[bin] <= room;
    const uint64_t *rivals = is_whole ? job.binned + size_t(bin) * room : job.fresh;
    uint32_t below = 0;
#pragma unroll 1
    for (uint32_t i = threadIdx.x, end = is_whole ? counts[bin] : plan.fresh; i < end; i += THREADS)
      below += rivals[i] < code;
#pragma unroll
    for (uint32_t i = 0; i < VH_FRESH_BINS; i += THREADS)
      below += is_whole && i + threadIdx.x < bin ? counts[i + threadIdx.x] : 0;
    return vh_free_index(&job, &plan, block_sum<THREADS>(below));
  }
};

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
      pixels[k] = converted[uint32_t(sight.pixel)], distances[k] = sight.depth;
    }
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++) distances[k] = pixels[k].depth - distances[k];
  }

  __device__ bool is_sampled(float band, uint32_t pair) const {
    return vh_is_sampled(band, fmaxf(distances[2 * pair], distances[2 * pair + 1]));
  }

  __device__ bool is_in_band(float band, uint32_t pair) const {
    return vh_in_band(band, fminf(fabsf(distances[2 * pair]), fabsf(distances[2 * pair + 1])));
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

// Adds a thread's samples in memory, after halving the voxels that are full. Out of line, since it
// is rare and long. `tints` may be null.
__device__ __noinline__ void halve_and_add(uint64_t *shapes, uint64_t *tints, vh_grid_state *state,
                                           float band, float levels_per_voxel, Sights sights) {
#pragma unroll
  for (uint32_t k = 0; k < 2 * PAIRS; k++) {
    const uint32_t at = k / 2 * 2 * THREADS + k % 2;
    const float distance = sights.distances[k];
    if (vh_is_saturated(band, distance, shapes[at])) vh_halve_in_place(shapes, tints, at, state);
    const vh_voxel sample = vh_sample(band, levels_per_voxel, distance, sights.pixels[k].color);
    shapes[at] += sample.shape;
    if (tints) tints[at] += sample.tint;
  }
}

// A thread's voxels. An old block's are read and written only where a frame reaches them. A new
// one's are written whole.
struct Voxels {
  const vh_fusion &job;
  uint64_t *const shapes_at, *const tints_at;
  uint64_t shapes[2 * PAIRS] = {}, tints[2 * PAIRS] = {};
  bool holds_shape[PAIRS], holds_tint[PAIRS];

  __device__ Voxels(const vh_fusion &fusion, uint32_t index, bool is_new)
      : job(fusion), shapes_at(job.shapes + (size_t(index) * VH_BLOCK_VOXELS + 2 * threadIdx.x)),
        tints_at(job.tints + (size_t(index) * VH_BLOCK_VOXELS + 2 * threadIdx.x)) {
#pragma unroll
    for (uint32_t p = 0; p < PAIRS; p++)
      holds_shape[p] = is_new, holds_tint[p] = is_new && job.tints;
  }

  __device__ void load(uint32_t p, bool shape, bool tint) {
    if (shape) vh_load_pair(shapes_at + 2 * THREADS * p, shapes + 2 * p);
    if (tint) vh_load_pair(tints_at + 2 * THREADS * p, tints + 2 * p);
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

  // `Leaves` tells the L2 cache to give them up first.
  template <bool Leaves = false> __device__ void store() const {
    auto put = [](uint64_t *at, const uint64_t *pair) {
      Leaves ? __stcs(reinterpret_cast<ulonglong2 *>(at), {pair[0], pair[1]})
             : vh_store_pair(at, pair);
    };
#pragma unroll
    for (uint32_t p = 0; p < PAIRS; p++) {
      if (holds_shape[p]) put(shapes_at + 2 * THREADS * p, shapes + 2 * p);
      if (holds_tint[p]) put(tints_at + 2 * THREADS * p, tints + 2 * p);
    }
  }

  __device__ bool any_is_saturated(const Sights &sights) const {
    uint64_t all = 0;
    for (uint64_t shape : shapes) all |= shape;
    if (vh_weight(all) != VH_MAX_WEIGHT) return false; // the usual end
    bool any = false;
#pragma unroll
    for (uint32_t k = 0; k < 2 * PAIRS; k++)
      any |= vh_is_saturated(job.band, sights.distances[k], shapes[k]);
    return any;
  }

  // Leaves the voxels that are held out of date.
  __device__ void add_in_memory(const Sights &sights) const {
    halve_and_add(shapes_at, job.tints ? tints_at : nullptr, job.state, job.band,
                  job.levels_per_voxel, sights);
  }

  __device__ void reload() {
#pragma unroll
    for (uint32_t p = 0; p < PAIRS; p++) load(p, holds_shape[p], holds_tint[p]);
  }

  __device__ void add(const Sights &sights) {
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

__device__ void update_old(const vh_fusion &job, const Sights &sights, uint32_t index,
                           bool leaves) {
  if (!sights.block_counts(job.band)) return;
  Voxels voxels(job, index, false);
  voxels.reach(sights, job.images.color, false);
  if (voxels.any_is_saturated(sights)) return voxels.add_in_memory(sights);
  voxels.add(sights);
  leaves ? voxels.store<true>() : voxels.store();
}

// Up to 32 of a CUDA block's visits, in the order that it takes them.
struct Line {
  vh_visit visits[32];
  uint32_t numbers[32];

  // For one warp, whose first `count` lanes have a visit each. They go by index, up or down.
  __device__ void join(vh_visit own, uint32_t number, uint32_t count, uint32_t is_backward) {
    uint32_t place = 0;
#pragma unroll 1
    for (uint32_t k = 0; k < count; k++)
      place += (__shfl_sync(ALL_LANES, own.block, k) ^ is_backward) < (own.block ^ is_backward);
    if (lane_id() < count) visits[place] = own, numbers[place] = number;
  }
};

// Frames take their blocks upward and downward by turns. If they are more than the L2 cache holds,
// each then begins with those that the frame before has left there: a CUDA block's last `kept`.
template <bool OnDevice>
__global__ RESIDENT(THREADS, INTEGRATING_BLOCKS) void integrate(const vh_fusion job,
                                                                uint32_t kept) {
  constexpr uint32_t READ_AHEAD = 8; // visits that are read before their number is known
  __shared__ Briefing briefing;
  __shared__ vh_view read_view;
  __shared__ Line line;
  await_earlier_kernels();
  const vh_view &view = OnDevice ? read_view : job.view;
  const vh_plan &plan = briefing.plan;
  const uint32_t workers = gridDim.x - 1, worker = blockIdx.x - 1;
  vh_visit early = {};
  if (threadIdx.x < READ_AHEAD)
    early = job.visits[min(worker + threadIdx.x * workers, job.map.capacity - 1)];
  if (OnDevice) copy_to_shared<THREADS>(&read_view, &job.state->view, 1);
  if (!briefing.take<false>(job)) return;
  if (plan.verdict != VH_FITS) {
    for (uint32_t n = worker + threadIdx.x * workers; n < plan.visits; n += THREADS * workers)
      vh_settle_visit(&job, &view, n, job.visits[n], true, VH_NONE);
    return;
  }

  for (uint32_t first = worker; first < plan.visits; first += 32 * workers, early = {}) {
    const uint32_t number = first + lane_id() * workers;
    const uint32_t count = __popc(__ballot_sync(ALL_LANES, number < plan.visits));
    if (threadIdx.x < 32) {
      const bool is_unread = lane_id() < count && (first != worker || lane_id() >= READ_AHEAD);
      line.join(is_unread ? job.visits[number] : early, number, count, briefing.is_backward);
    }
    __syncthreads();
    for (uint32_t i = 0; i < count; i++) {
      const vh_visit visit = line.visits[i];
      Sights sights;
      sights.look<false>(view, job.images, job.pixels, vh_origin_of(&view, visit.position));
      if (!(visit.block & VH_NEW_BLOCK)) {
        update_old(job, sights, visit.block, i + kept < count);
        continue;
      }
      const uint32_t index = briefing.index_of_new(job, vh_code_of_position(visit.position));
      Voxels voxels(job, index, true);
      if (sights.block_counts(job.band)) voxels.add(sights);
      voxels.store();
      if (threadIdx.x == 0) vh_settle_visit(&job, &view, line.numbers[i], visit, false, index);
    }
    const vh_visit own = threadIdx.x < count ? line.visits[threadIdx.x] : vh_visit{0, VH_NEW_BLOCK};
    if (!(own.block & VH_NEW_BLOCK))
      vh_settle_visit(&job, &view, line.numbers[threadIdx.x], own, false, own.block);
    __syncwarp();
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
  if (shot.action == VH_ACTION_TOUCH) {
    if (threadIdx.x == 0) vh_bit_set(job.touched, index);
  } else if (shot.action == VH_ACTION_REMOVE) {
    voxels.subtract(sights);
  } else if (voxels.any_is_saturated(sights)) {
    voxels.store();
    voxels.add_in_memory(sights);
    voxels.reload();
  } else {
    voxels.add(sights);
  }
  return true;
}

// Returns the block's index.
__device__ uint32_t run_errand(const vh_fusion &job, const Briefing &briefing, const vh_shot *shots,
                               vh_errand errand) {
  bool changed = errand.index == VH_NONE;
  if (changed) errand.index = briefing.index_of_new(job, vh_code_of_name(errand.name));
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
  __shared__ Briefing briefing;
  __shared__ vh_shot shots[VH_GROUP_SHOTS];
  __shared__ vh_errand errands[THREADS];
  __shared__ uint32_t indices[THREADS], wanted[THREADS / 32];
  await_earlier_kernels();
  copy_to_shared<THREADS>(shots, job.state->shots, job.shot_count);
  if (!briefing.take<true>(job)) return;
  const vh_plan &plan = briefing.plan;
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
        const uint32_t index = run_errand(job, briefing, shots, errands[at]);
        if (threadIdx.x == at) indices[at] = index;
      }
    if (own.name) vh_finish_errand(&job, number, own, indices[threadIdx.x]);
    __syncthreads();
  }
}

} // namespace

void vh_cuda_integrate(vh_call *call, const vh_fusion *job) {
  const vh_cuda_device &device = call->context->cuda;
  if (job->round != VH_ROUND_ALONE)
    return launch(call, integrate_group, {device.multiprocessors * GROUP_BLOCKS, THREADS}, *job);
  // A frame reaches about half of a block's bytes, and about half of the cache can be counted on.
  const uint32_t blocks = device.multiprocessors * INTEGRATING_BLOCKS;
  const uint32_t block_bytes = VH_BLOCK_VOXELS * sizeof(uint64_t) * (job->tints ? 2 : 1);
  launch(call, job->view_on_device ? integrate<true> : integrate<false>, {blocks, THREADS}, *job,
         device.cache_bytes / block_bytes / blocks);
}
