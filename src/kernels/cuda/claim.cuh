// The claim step in place.
//
// A warp takes a span of positions, `Each` consecutive ones to a lane. Keys from images and scans
// come in runs of equal ones, so only a run's first position claims, and one value for each run is
// kept and resolved. Those values are packed at the start of the span's own entries of `indices`.
#pragma once

#include "launch.cuh"

// Bit `lane` of word k is set if that lane's k-th position starts a run.
template <uint32_t Each> struct alignas(4 * Each) Heads {
  uint32_t words[Each];

  __device__ uint32_t count(uint32_t lanes = ALL_LANES) const {
    uint32_t sum = 0;
    for (uint32_t word : words) sum += __popc(word & lanes);
    return sum;
  }
};

__device__ inline bool is_aligned(const void *pointer) { return uintptr_t(pointer) % 16 == 0; }

// A lane's keys. Where it can, it reads them 16 bytes at a time.
template <class Form, uint32_t Each>
__device__ void fetch_own(const vh_source &source, uint32_t first, vh_key (&keys)[Each],
                          bool (&live)[Each]) {
  const vh_form form = Form::of(source);
  const uint32_t end = vh_source_end(&source), own = first + Each * lane_id();
  if constexpr (Form::tuned && Each == 4) {
    if (first + 32 * Each <= end && !source.mask && is_aligned(source.data)) {
      uint4 loaded[Form::dims];
      for (int k = 0; k < Form::dims; k++)
        loaded[k] = (static_cast<const uint4 *>(source.data) + size_t(own / 4) * Form::dims)[k];
      typename Form::Coordinate coordinates[Each * Form::dims];
      memcpy(coordinates, loaded, sizeof loaded);
      vh_source in_registers = source;
      in_registers.data = coordinates;
#pragma unroll
      for (uint32_t k = 0; k < Each; k++)
        live[k] = vh_source_read(&in_registers, form, k, &keys[k]);
      return;
    }
  }
#pragma unroll
  for (uint32_t k = 0; k < Each; k++)
    live[k] = vh_source_fetch(&source, form, end, own + k, &keys[k]);
}

constexpr uint32_t DEAD = 0x8000; // in a run's start: its positions take no part

// A tuned key waits in shared memory, since the probes push it out of the L1 cache.
template <class Form> struct alignas(Form::dims == 3 ? 16 : 4) Run {
  int32_t low[Form::dims];
  uint32_t start;

  __device__ static Run of(vh_key key, uint32_t start) {
    Run run = {{}, start};
    memcpy(run.low, key.low, sizeof run.low);
    return run;
  }
  __device__ vh_key key(const vh_source &, uint32_t) const {
    vh_key key = vh_key_zero();
    memcpy(key.low, low, sizeof low);
    return key;
  }
};

template <> struct Run<AnyForm> {
  uint32_t start;

  __device__ static Run of(vh_key, uint32_t start) { return {start}; }
  __device__ vh_key key(const vh_source &source, uint32_t position) const {
    return vh_source_key(&source, source.form, position);
  }
};

// Lists the span's runs.
template <class Form, uint32_t Each>
__device__ Heads<Each> find_runs(const vh_source &source, uint32_t first, Run<Form> *runs) {
  const vh_shape shape = Form::of(source).shape;
  const uint32_t lane = lane_id();
  vh_key keys[Each], left = vh_key_zero();
  bool live[Each], is_head[Each];
  fetch_own<Form>(source, first, keys, live);
  bool left_live = __shfl_up_sync(ALL_LANES, live[Each - 1], 1);
  VH_FOR_AXES(a, shape) {
    left.low[a] = __shfl_up_sync(ALL_LANES, keys[Each - 1].low[a], 1);
    if (shape.width == 8) left.high[a] = __shfl_up_sync(ALL_LANES, keys[Each - 1].high[a], 1);
  }
  Heads<Each> heads;
  const int room = int(source.count - first - Each * lane);
#pragma unroll
  for (uint32_t k = 0; k < Each; k++) {
    bool differs = (live[k] != left_live) | (live[k] & !vh_key_equal(shape, keys[k], left));
    is_head[k] = (differs | (lane + k == 0)) & (int(k) < room);
    heads.words[k] = __ballot_sync(ALL_LANES, is_head[k]);
    left = keys[k], left_live = live[k];
  }
  runs += heads.count(vh_below(lane));
#pragma unroll
  for (uint32_t k = 0; k < Each; k++)
    if (is_head[k]) *runs++ = Run<Form>::of(keys[k], (Each * lane + k) | (live[k] ? 0 : DEAD));
  return heads;
}

template <class Form, uint32_t Each> __device__ void claim_runs(const vh_activation &job) {
  __shared__ struct {
    Run<Form> runs[32 * Each];
    uint32_t won[Each];
  } all_spans[WARPS];
  auto &span = all_spans[threadIdx.x / 32];
  const vh_form form = Form::of(job.source);
  const uint32_t lane = lane_id(), first = (thread_id() - lane) * Each;
  if (first >= job.source.count) return;

  if (lane < Each) span.won[lane] = 0;
  const Heads<Each> heads = find_runs<Form, Each>(job.source, first, span.runs);
  const vh_site site = vh_site_of(&job.map, job.source.count, blockIdx.x);
  // Giving up early is only a hint, so a stale value will do.
  const uint32_t runs = __any_sync(ALL_LANES, job.map.state->gave_up) ? 0 : heads.count();
  if (lane == 0) *reinterpret_cast<Heads<Each> *>(job.heads + first / 32) = heads;
  __syncwarp();

#pragma unroll 1
  for (uint32_t run = lane; run - lane < runs; run += 32) {
    const Run<Form> own = span.runs[run];
    const uint32_t start = run < runs ? own.start : DEAD, position = first + start;
    uint32_t value = VH_NONE;
    if (!(start & DEAD)) {
      vh_probe probe = vh_probe_start(&job.map.table, form.shape, own.key(job.source, position));
      value = vh_claim_position(&job, form, site, probe, position).value;
    }
    __syncwarp(); // or the lanes that were done first run on alone
    if (value == site.base + position) atomicOr(&span.won[start / 32], 1u << start % 32);
    // Whole sectors, since memory would have to be read to fill a part of one.
    if (run / 16 * 16 < runs && first + run < job.source.count) job.indices[first + run] = value;
  }
  __syncwarp();
  if (lane < Each && first + 32 * lane < job.source.count && ~span.won[lane])
    atomicOr(&job.lost[first / 32 + lane], ~span.won[lane]);
}

// After the regions were built, claims the few keys that ran off the end of theirs. They are
// listed where the holes will be.
template <class Form> __device__ void claim_spilled(const vh_activation &job) {
  const vh_form form = Form::of(job.source);
  const vh_site site = vh_site_of(&job.map, job.source.count, blockIdx.x);
  for (uint32_t i = thread_id(); i < job.map.state->spilled; i += gridDim.x * BLOCK) {
    uint32_t position = job.holes[i];
    vh_key key = vh_source_key(&job.source, form, position);
    vh_probe probe = vh_probe_start(&job.map.table, form.shape, key);
    uint32_t value = vh_claim_position(&job, form, site, probe, position).value;
    if (value != site.base + position) vh_record_loss(&job, position, value);
  }
}
