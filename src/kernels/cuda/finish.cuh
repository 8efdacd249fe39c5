// The finish step. A warp takes `Spans` of the claim's spans.
#pragma once

#include "claim.cuh"

// Streams through the table. A thread takes a pair of slots from each half of a line.
__device__ inline void sweep_table(const vh_activation &job, vh_outcome outcome) {
#pragma unroll 1
  for (uint32_t i = thread_id(); i < 4 * job.map.table.lines; i += gridDim.x * BLOCK) {
    ulonglong2 *pairs = reinterpret_cast<ulonglong2 *>(job.map.table.slots) + 2 * size_t(i) - i % 4;
    ulonglong2 one = __ldcs(pairs), two = __ldcs(pairs + 4);
    uint64_t slots[4] = {one.x, one.y, two.x, two.y};
    if (!vh_settle_slots(&job, outcome, slots)) continue;
    __stcs(pairs, make_ulonglong2(slots[0], slots[1]));
    __stcs(pairs + 4, make_ulonglong2(slots[2], slots[3]));
  }
}

__device__ inline bool is_words(vh_form form) {
  return form.origin == VH_FROM_KEYS && form.shape.width >= 4;
}

// A warp copies word from(i) of the batch to word to(i) of the key buffer. A lane for each key
// would write every sector several times.
template <uint32_t InFlight, class From, class To>
__device__ void copy_words(const vh_activation &job, uint32_t count, From from, To to) {
#pragma unroll 1
  for (uint32_t i = lane_id(); i < count; i += 32 * InFlight) {
    uint32_t loaded[InFlight];
#pragma unroll
    for (uint32_t k = 0; k < InFlight; k++)
      if (i + 32 * k < count)
        loaded[k] = static_cast<const uint32_t *>(job.source.data)[from(size_t(i) + 32 * k)];
#pragma unroll
    for (uint32_t k = 0; k < InFlight; k++)
      if (i + 32 * k < count)
        static_cast<uint32_t *>(job.map.table.keys)[to(size_t(i) + 32 * k)] = loaded[k];
  }
}

// For a batch that was refused, or whose keys are all new: nothing needs resolving.
template <class Form, uint32_t Count>
__device__ void finish_plainly(const vh_activation &job, vh_outcome outcome, uint32_t first) {
  const vh_form form = Form::of(job.source);
  const uint32_t lane = lane_id(), count = min(job.source.count - first, Count);
  const bool by_words = is_words(form) && !outcome.refused;
  if (by_words) {
    const size_t each = vh_key_bytes(form.shape) / 4;
    copy_words<12>(
        job, count * each, [&](size_t i) { return first * each + i; },
        [&](size_t i) { return (outcome.base + first) * each + i; });
  }
#pragma unroll 1
  for (uint32_t position = first + lane; position < first + count; position += 32) {
    job.indices[position] = outcome.refused ? VH_NONE : outcome.base + position;
    if (job.is_new) job.is_new[position] = !outcome.refused;
    if (!outcome.refused && !by_words)
      vh_adopt(&job, form, position, outcome.base + position, false);
  }
}

// Writes each run's value to its positions. `Wide` is for a whole span, at an aligned address.
template <uint32_t Each, bool Wide>
__device__ void spread_runs(const vh_activation &job, uint32_t first, const uint32_t *values) {
  const Heads<Each> heads = *reinterpret_cast<const Heads<Each> *>(job.heads + first / 32);
  const uint32_t lane = lane_id(), own = first + Each * lane;
  uint32_t indices[Each];
  values += heads.count(vh_below(lane));
#pragma unroll
  for (uint32_t k = 0; k < Each; k++) {
    if (heads.words[k] & 1u << lane) values++;
    indices[k] = values[-1];
    if (!Wide && own + k < job.source.count) job.indices[own + k] = indices[k];
  }
  if constexpr (Wide) {
    std::conditional_t<Each == 4, uint4, std::conditional_t<Each == 2, uint2, uint32_t>> all;
    memcpy(&all, indices, sizeof all);
    __stcs(reinterpret_cast<decltype(all) *>(job.indices + own), all);
  }
}

// The warp's winners have consecutive ranks. Lane k holds word k's. `winners` is shared scratch.
template <class Form, uint32_t Words>
__device__ void adopt_winners(const vh_activation &job, vh_outcome outcome, uint32_t first,
                              vh_rank my_rank, bool fix_slots, uint32_t *winners) {
  const uint32_t lane = lane_id(), before = __shfl_sync(ALL_LANES, my_rank.before, 0);
  uint32_t count = 0, busy = __ballot_sync(ALL_LANES, my_rank.won) & vh_below(Words);
  for (; busy; busy &= busy - 1) {
    uint32_t k = vh_lowest_bit(busy), won = __shfl_sync(ALL_LANES, my_rank.won, k);
    if (won >> lane & 1) winners[count + __popc(won & vh_below(lane))] = 32 * k + lane;
    count += __popc(won);
  }
  __syncwarp();
  if (const vh_form form = Form::of(job.source); Form::tuned && is_words(form) && !fix_slots) {
    const uint32_t dims = form.shape.dims;
    copy_words<6>(
        job, count * dims,
        [&](uint32_t i) { return size_t(first + winners[i / dims]) * dims + i % dims; },
        [&](uint32_t i) {
          return size_t(vh_index_of_rank(&job, outcome, before + i / dims)) * dims + i % dims;
        });
    return;
  }
#pragma unroll 1
  for (uint32_t j = lane; j < count; j += 32)
    vh_adopt(&job, Form::of(job.source), first + winners[j],
             vh_index_of_rank(&job, outcome, before + j), fix_slots);
}

template <uint32_t Words>
__device__ void disown_winners(const vh_activation &job, uint32_t first, uint32_t my_won) {
#pragma unroll 1
  for (uint32_t k = 0; k < Words; k++)
    if (__shfl_sync(ALL_LANES, my_won, k) >> lane_id() & 1)
      vh_disown(&job, first + 32 * k + lane_id());
}

// What a warp needs of the earlier steps, loaded before it knows the outcome. Lane k holds word
// k's.
template <uint32_t Each, uint32_t Spans> struct Share {
  static constexpr uint32_t WORDS = Spans * Each;
  uint32_t first, my_heads;
  vh_rank my_rank;

  __device__ explicit Share(const vh_activation &job)
      : first((thread_id() - lane_id()) * WORDS), my_heads(), my_rank() {
    const uint32_t word = first / 32 + lane_id() % WORDS;
    if (32 * word < job.source.count) my_rank = job.ranks[word];
    if (32 * (word - word % Each) < job.source.count) my_heads = job.heads[word];
  }
};

// Resolves each run's value and spreads it over the run. The spans' runs make one list, since each
// may have too few to occupy the warp. By region, every position is a run.
template <class Form, uint32_t Each, uint32_t Spans>
__device__ void finish_runs(const vh_activation &job, vh_outcome outcome, Share<Each, Spans> share,
                            bool by_region, bool fix_slots) {
  constexpr uint32_t SPAN = 32 * Each, WORDS = Spans * Each, AT_ONCE = VH_MIN(WORDS, 4u);
  __shared__ uint32_t all_resolved[WARPS][32 * WORDS];
  uint32_t *resolved = all_resolved[threadIdx.x / 32];
  const uint32_t lane = lane_id(), first = share.first, left = job.source.count - first;
  const uint32_t my_stop = warp_prefix(by_region ? 32 : __popc(share.my_heads), WORDS);
  uint32_t starts[Spans + 1] = {};
#pragma unroll
  for (uint32_t n = 1; n <= Spans; n++) starts[n] = __shfl_sync(ALL_LANES, my_stop, n * Each - 1);
  const uint32_t runs = min(starts[Spans], left);
#pragma unroll 1
  for (uint32_t round = lane; round < runs; round += 32 * AT_ONCE) {
    uint32_t values[AT_ONCE];
#pragma unroll
    for (uint32_t k = 0; k < AT_ONCE; k++) {
      uint32_t run = round + 32 * k, gaps = 0;
#pragma unroll
      for (uint32_t n = 1; n < Spans; n++) gaps = run >= starts[n] ? n * SPAN - starts[n] : gaps;
      const uint32_t at = first + run + gaps;
      values[k] = run >= runs ? VH_NONE : by_region ? outcome.base + at : job.indices[at];
    }
    vh_resolve(&job, outcome, values, AT_ONCE);
#pragma unroll
    for (uint32_t k = 0; k < AT_ONCE; k++) resolved[round + 32 * k] = values[k];
  }
  __syncwarp();

  if (runs == min(left, 32 * WORDS)) {
    uint32_t *own = job.indices + first + lane;
#pragma unroll
    for (uint32_t k = 0; k < 32 * WORDS; k += 32)
      if (k + lane < runs) __stcs(own + k, resolved[k + lane]);
  } else if (left >= 32 * WORDS && is_aligned(job.indices)) {
#pragma unroll
    for (uint32_t n = 0; n < Spans; n++)
      spread_runs<Each, true>(job, first + n * SPAN, resolved + starts[n]);
  } else {
#pragma unroll
    for (uint32_t n = 0; n < Spans; n++)
      if (n * SPAN < left) spread_runs<Each, false>(job, first + n * SPAN, resolved + starts[n]);
  }
#pragma unroll 1
  for (uint32_t k = 0; job.is_new && k < WORDS; k++) {
    bool won = __shfl_sync(ALL_LANES, share.my_rank.won, k) >> lane & 1;
    if (32 * k + lane < left) job.is_new[first + 32 * k + lane] = won;
  }
  __syncwarp();
  adopt_winners<Form, WORDS>(job, outcome, first, share.my_rank, fix_slots, resolved);
}

template <class Form, uint32_t Each, uint32_t Spans>
__device__ void finish(const vh_activation &job, vh_outcome outcome, uint32_t path) {
  const bool by_region = path != VH_IN_PLACE;
  const Share<Each, Spans> share(job);
  const bool identity = vh_is_identity(&job, outcome);
  // Many winners are cheaper to renumber in one sweep than by a random write each.
  const uint32_t most_by_slot = by_region || !job.slots ? 0 : job.map.table.lines;
  const bool sweep = outcome.refused ? !most_by_slot : !identity && outcome.added > most_by_slot;
  const bool is_done = path == VH_BY_REGION_ALL_NEW && identity;
  if (share.first < job.source.count && !is_done) {
    if (outcome.refused || identity)
      finish_plainly<Form, 32 * Each * Spans>(job, outcome, share.first);
    else
      finish_runs<Form>(job, outcome, share, by_region, !sweep);
  }
  if (sweep)
    sweep_table(job, outcome);
  else if (outcome.refused)
    disown_winners<Each * Spans>(job, share.first, share.my_rank.won);
  vh_mark_occupied(&job, outcome, thread_id(), gridDim.x * BLOCK);
}
