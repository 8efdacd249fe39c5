// Activation in place; see map/activate.h for the steps.
//
// A warp takes a span of positions, `Each` consecutive ones to a lane. Keys from images and scans
// come in runs of equal ones, so only a run's first position claims, and one value for each run is
// kept and resolved. Those values are packed at the start of the span's own entries of `indices`.
#include <cooperative_groups.h>

#include "bitset.cuh"

#ifndef LONG_FROM
#define LONG_FROM (1 << 21)
#endif
#ifndef SPANS
#define SPANS 2
#endif
#ifndef SMALL
#define SMALL 1
#endif
namespace {

// ---- Claim ----

// Bit `lane` of word k is set if that lane's k-th position starts a run.
template <uint32_t Each> struct alignas(4 * Each) Heads {
  uint32_t words[Each];

  __device__ uint32_t count(uint32_t lanes = ALL_LANES) const {
    uint32_t sum = 0;
    for (uint32_t word : words) sum += __popc(word & lanes);
    return sum;
  }
};

__device__ bool is_aligned(const void *pointer) { return uintptr_t(pointer) % 16 == 0; }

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

// Lists where the span's runs start.
template <class Form, uint32_t Each>
__device__ Heads<Each> find_runs(const vh_source &source, uint32_t first, uint16_t *starts) {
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
  starts += heads.count(vh_below(lane));
#pragma unroll
  for (uint32_t k = 0; k < Each; k++)
    if (is_head[k]) *starts++ = (Each * lane + k) | (live[k] ? 0 : DEAD);
  return heads;
}

template <class Form, uint32_t Each> __device__ void claim_runs(const vh_activation &job) {
  __shared__ struct {
    uint16_t starts[32 * Each];
    uint32_t won[Each];
  } all_spans[WARPS];
  auto &span = all_spans[threadIdx.x / 32];
  const vh_form form = Form::of(job.source);
  const uint32_t lane = lane_id(), first = (thread_id() - lane) * Each;
  if (first >= job.source.count) return;

  const vh_site site = vh_site_of(&job.map, job.source.count, blockIdx.x);
  const bool is_lost = job.map.state->gave_up; // only a hint, so a stale value will do
  if (lane < Each) span.won[lane] = 0;
  const Heads<Each> heads = find_runs<Form, Each>(job.source, first, span.starts);
  if (__any_sync(ALL_LANES, is_lost)) return;
  if (lane == 0) *reinterpret_cast<Heads<Each> *>(job.heads + first / 32) = heads;
  __syncwarp();

#pragma unroll 1
  for (uint32_t run = lane, runs = heads.count(); run < runs; run += 32) {
    uint32_t start = span.starts[run], position = first + start, value = VH_NONE;
    if (!(start & DEAD)) {
      vh_key key = vh_source_key(&job.source, form, position);
      vh_probe probe = vh_probe_start(&job.map.table, form.shape, key);
      value = vh_claim_position(&job, form, site, probe, position).value;
      if (value == site.base + position) atomicOr(&span.won[start / 32], 1u << start % 32);
    }
    job.indices[first + run] = value;
  }
  __syncwarp();
  if (lane < Each && first + 32 * lane < job.source.count && ~span.won[lane])
    atomicOr(&job.lost[first / 32 + lane], ~span.won[lane]);
}

// After the regions were built, claims the few keys that ran off the end of theirs.
template <class Form> __device__ void claim_spilled(const vh_activation &job) {
  const vh_form form = Form::of(job.source);
  const vh_site site = vh_site_of(&job.map, job.source.count, blockIdx.x);
  for (uint32_t i = thread_id(); i < job.map.state->spilled; i += gridDim.x * BLOCK) {
    uint32_t position = job.indices[i];
    vh_key key = vh_source_key(&job.source, form, position);
    vh_probe probe = vh_probe_start(&job.map.table, form.shape, key);
    uint32_t value = vh_claim_position(&job, form, site, probe, position).value;
    if (value != site.base + position) vh_record_loss(&job, position, value);
  }
}

__device__ bool was_built_by_region(const vh_activation &job) {
  return job.sorting && job.map.state->by_region;
}

template <class Form, uint32_t Each>
__global__ RESIDENT(BLOCK, Form::tuned ? 8 : 4) void claim_batch(const vh_activation job) {
  await_earlier_kernels();
  if (thread_id() == 0) vh_open_batch(job.map.state);
  if (was_built_by_region(job))
    claim_spilled<Form>(job);
  else
    claim_runs<Form, Each>(job);
}

// ---- Rank ----

// How many of a launch's first blocks share the winners, and how many the holes.
struct Parts {
  uint32_t winners, holes;
};

__device__ void count_holes(const vh_activation &job, Parts parts, uint32_t base, uint32_t size) {
  vh_listing holes = vh_hole_listing(&job, base, size);
  if (holes.bits.count) count_part(holes.bits, parts.holes, holes.parts);
}

__device__ void list_holes(const vh_activation &job, Parts parts) {
  const vh_outcome &outcome = job.map.state->outcome;
  vh_listing holes = vh_hole_listing(&job, outcome.base, outcome.size_before);
  if (holes.bits.count) list_part(holes, parts.holes);
}

__device__ void rank_part(const vh_activation &job, uint32_t parts, uint32_t before) {
  const Words words = own_part(vh_winner_bits(&job), parts);
  uint32_t total = walk_words(vh_winner_bits(&job), words, before, VH_NONE,
                              [&](uint32_t word, uint32_t won, uint32_t rank) {
                                if (word < words.end) job.ranks[word] = {won, rank};
                              });
  if (blockIdx.x == parts - 1 && threadIdx.x == 0) vh_close_activation(&job, total);
}

__global__ void count_winners(const vh_activation job, const Parts parts) {
  await_earlier_kernels();
  count_part(vh_winner_bits(&job), parts.winners, job.parts);
  count_holes(job, parts, job.map.state->outcome.base, job.map.state->outcome.size_before);
}

__global__ void rank_winners(const vh_activation job, const Parts parts) {
  await_earlier_kernels();
  if (blockIdx.x < parts.winners) rank_part(job, parts.winners, sum_earlier_parts(job.parts));
  list_holes(job, parts);
}

// ---- Finish ----

// Streams through the table. A thread takes a pair of slots from each half of a line.
__device__ void sweep_table(const vh_activation &job, vh_outcome outcome) {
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

// For a batch that was refused, or whose keys are all new: nothing needs resolving.
template <class Form, uint32_t Count>
__device__ void finish_plainly(const vh_activation &job, vh_outcome outcome, uint32_t first) {
  const vh_form form = Form::of(job.source);
  const uint32_t lane = lane_id(), count = min(job.source.count - first, Count);
  const bool copy_words = Form::tuned && form.origin == VH_FROM_KEYS && !outcome.refused;
  if (copy_words) {
    constexpr uint32_t EACH = 12;
    const size_t dims = form.shape.dims;
    const uint32_t *from = static_cast<const uint32_t *>(job.source.data) + first * dims;
    uint32_t *to = static_cast<uint32_t *>(job.map.table.keys) + (outcome.base + first) * dims;
#pragma unroll 1
    for (uint32_t i = lane, words = count * dims; i < words; i += 32 * EACH) {
      uint32_t loaded[EACH];
#pragma unroll
      for (uint32_t k = 0; k < EACH; k++) loaded[k] = i + 32 * k < words ? (from + i)[32 * k] : 0;
#pragma unroll
      for (uint32_t k = 0; k < EACH; k++)
        if (i + 32 * k < words) (to + i)[32 * k] = loaded[k];
    }
  }
#pragma unroll 1
  for (uint32_t position = first + lane; position < first + count; position += 32) {
    job.indices[position] = outcome.refused ? VH_NONE : outcome.base + position;
    if (job.is_new) job.is_new[position] = !outcome.refused;
    if (!outcome.refused && !copy_words)
      vh_adopt(&job, form, position, outcome.base + position, false);
  }
}

// A warp's winners have consecutive ranks. Lane k holds word k's masks.
template <class Form, uint32_t WordCount>
__device__ void adopt_winners(const vh_activation &job, vh_outcome outcome, uint32_t first,
                              vh_rank my_rank, bool fix_slots, uint32_t *positions) {
  const uint32_t lane = lane_id(), before = __shfl_sync(ALL_LANES, my_rank.before, 0);
  uint32_t count = 0;
  for (uint32_t busy = __ballot_sync(ALL_LANES, my_rank.won) & vh_below(WordCount); busy;
       busy &= busy - 1) {
    uint32_t k = vh_lowest_bit(busy), won = __shfl_sync(ALL_LANES, my_rank.won, k);
    if (won >> lane & 1) positions[count + __popc(won & vh_below(lane))] = first + 32 * k + lane;
    count += __popc(won);
  }
  __syncwarp();
#pragma unroll 1
  for (uint32_t j = lane; j < count; j += 32)
    vh_adopt(&job, Form::of(job.source), positions[j], vh_index_of_rank(&job, outcome, before + j),
             fix_slots);
  __syncwarp();
}

// Writes each run's value to its positions.
template <uint32_t Each>
__device__ void spread_runs(const vh_activation &job, uint32_t first, const Heads<Each> &heads,
                            const uint32_t *values) {
  const uint32_t lane = lane_id(), own = first + Each * lane;
  uint32_t run = heads.count(vh_below(lane)) - 1, indices[Each];
#pragma unroll
  for (uint32_t k = 0; k < Each; k++) indices[k] = values[run += heads.words[k] >> lane & 1];
  if constexpr (Each == 4) {
    if (own + Each <= job.source.count && is_aligned(job.indices))
      return __stcs(reinterpret_cast<uint4 *>(job.indices + own),
                    {indices[0], indices[1], indices[2], indices[3]});
  }
#pragma unroll
  for (uint32_t k = 0; k < Each; k++)
    if (own + k < job.source.count) job.indices[own + k] = indices[k];
}

// A warp takes `Spans` of the claim's spans, resolves each run's value and spreads it over the run.
template <class Form, uint32_t Each, uint32_t Spans>
__device__ void finish_runs(const vh_activation &job, vh_outcome outcome, uint32_t first,
                            bool by_region, bool fix_slots) {
  constexpr uint32_t SPAN = 32 * Each, WORDS = Spans * Each;
  __shared__ uint32_t all_values[WARPS][Spans * SPAN];
  uint32_t *values = all_values[threadIdx.x / 32];
  const uint32_t lane = lane_id(), word = first / 32 + lane % WORDS;
  const vh_rank my_rank = 32 * word < job.source.count ? job.ranks[word] : vh_rank{};
  Heads<Each> heads[Spans];
  uint32_t runs[Spans], most = 0;
#pragma unroll
  for (uint32_t n = 0; n < Spans; n++) {
    const uint32_t start = first + n * SPAN, count = job.source.count;
    for (uint32_t &all : heads[n].words) all = ALL_LANES;
    if (!by_region && start < count)
      heads[n] = *reinterpret_cast<Heads<Each> *>(job.heads + start / 32);
    runs[n] = min(heads[n].count(), count - min(start, count));
    most = max(most, runs[n]);
  }
#pragma unroll 1
  for (uint32_t run = lane; run < most; run += 32) {
    uint32_t resolved[Spans];
#pragma unroll
    for (uint32_t n = 0; n < Spans; n++) {
      uint32_t at = first + n * SPAN + run;
      resolved[n] = run >= runs[n] ? VH_NONE : by_region ? outcome.base + at : job.indices[at];
    }
    vh_resolve(&job, outcome, resolved, Spans);
#pragma unroll
    for (uint32_t n = 0; n < Spans; n++) values[n * SPAN + run] = resolved[n];
  }
  __syncwarp();
#pragma unroll
  for (uint32_t n = 0; n < Spans; n++)
    spread_runs(job, first + n * SPAN, heads[n], values + n * SPAN);
  const int room = int(job.source.count - first - lane);
  for (uint32_t k = 0; job.is_new && k < WORDS; k++) {
    bool won = __shfl_sync(ALL_LANES, my_rank.won, k) >> lane & 1;
    if (int(32 * k) < room) job.is_new[first + 32 * k + lane] = won;
  }
  __syncwarp();
  adopt_winners<Form, WORDS>(job, outcome, first, my_rank, fix_slots, values);
}

template <class Form, uint32_t Each, uint32_t Spans>
__device__ void finish(const vh_activation &job) {
  constexpr uint32_t WORDS = Spans * Each;
  const vh_outcome outcome = job.map.state->outcome;
  const uint32_t lane = lane_id(), first = (thread_id() - lane) * WORDS;
  const bool by_region = was_built_by_region(job), identity = vh_is_identity(&job, outcome);
  // Many winners are cheaper to renumber in one sweep than by a random write each.
  const uint32_t most_by_slot = by_region || !job.slots ? 0 : job.map.table.lines;
  const bool sweep = outcome.refused || (!identity && outcome.added > most_by_slot);
  if (sweep) sweep_table(job, outcome);
  vh_mark_occupied(&job, outcome, thread_id(), gridDim.x * BLOCK);
  if (first >= job.source.count) return;
  if (lane < WORDS && first + 32 * lane < job.source.count) job.lost[first / 32 + lane] = 0;
  if (outcome.refused || identity)
    finish_plainly<Form, 32 * WORDS>(job, outcome, first);
  else
    finish_runs<Form, Each, Spans>(job, outcome, first, by_region, !sweep);
}

template <class Form, uint32_t Each>
__global__ RESIDENT(BLOCK, Form::tuned ? 8 : 4) void finish_batch(const vh_activation job) {
  await_earlier_kernels();
  finish<Form, Each, SPANS>(job);
}

// ---- All three steps in one launch ----

constexpr uint32_t SMALL_RESIDENT = 4;

template <class Form>
__global__ RESIDENT(BLOCK, SMALL_RESIDENT) void activate_small(const vh_activation job,
                                                               const Parts parts) {
#if __CUDA_ARCH__ >= 600
  vh_map_state *state = job.map.state;
  if (thread_id() == 0) vh_open_batch(state);
  claim_runs<Form, 1>(job);
  count_holes(job, parts, vh_provisional_base(state), state->size);
  cooperative_groups::this_grid().sync();
  if (blockIdx.x < parts.winners) { // so few words that each part counts the earlier ones itself
    const vh_bits winners = vh_winner_bits(&job);
    rank_part(job, parts.winners,
              count_words(winners, {0, own_part(winners, parts.winners).begin}));
  }
  list_holes(job, parts);
  cooperative_groups::this_grid().sync();
  finish<Form, 1, 1>(job);
#endif
}

// ---- Launches ----

Parts parts_of(const vh_activation *job, uint32_t most) {
  uint32_t holes = job->may_have_holes ? VH_DIV_UP(parts_for(job->map.capacity), 2) : 0;
  return {parts_for(job->source.count), VH_MIN(holes, most)};
}

// Long spans find more runs and keep more loads in flight, but leave a short batch too few warps.
template <class Form> constexpr uint32_t LONG = Form::tuned ? 4 : 2;
template <class Form> uint32_t positions_each(const vh_activation *job) {
  return job->source.count >= LONG_FROM ? LONG<Form> : 1;
}

template <class Form>
void launch_small(vh_call *call, Form, const vh_activation *job, uint32_t most) {
  const Parts parts = parts_of(job, most);
  const uint32_t blocks = VH_MAX(VH_DIV_UP(job->source.count, BLOCK), parts.holes);
  launch(call, activate_small<Form>, {blocks, BLOCK, 0, true}, *job, parts);
}

template <class Form> void launch_claim(vh_call *call, Form, const vh_activation *job) {
  const uint32_t each = positions_each<Form>(job);
  launch(call, each == 1 ? claim_batch<Form, 1> : claim_batch<Form, LONG<Form>>,
         {VH_DIV_UP(job->source.count, BLOCK * each)}, *job);
}

template <class Form> void launch_finish(vh_call *call, Form, const vh_activation *job) {
  const uint32_t each = positions_each<Form>(job);
  launch(call, each == 1 ? finish_batch<Form, 1> : finish_batch<Form, LONG<Form>>,
         {VH_DIV_UP(job->source.count, BLOCK * each * SPANS)}, *job);
}

// The kernels take `sorting` to mean that the regions may have been built. Beside a batch that is
// long for its table, a sweep costs less than noting each claim's slot.
vh_activation as_launched(const vh_call *call, const vh_activation *job) {
  vh_activation launched = *job;
  if (!vh_cuda_may_claim_by_region(call->context, job)) launched.sorting = nullptr;
  if (job->source.count / 8 >= job->map.table.lines) launched.slots = nullptr;
  return launched;
}

} // namespace

bool vh_cuda_activate_at_once(vh_call *call, const vh_activation *job) {
  const uint32_t most = call->context->cuda.multiprocessors * SMALL_RESIDENT;
  if (!SMALL || !call->context->cuda.cooperative || job->source.count > most * BLOCK) return false;
  const vh_activation launched = as_launched(call, job);
  if (launched.sorting) return false;
  VH_WITH_FORM(job->source.form, launch_small, call, &launched, most / 2);
  return true;
}

void vh_cuda_claim(vh_call *call, const vh_activation *job) {
  const vh_activation launched = as_launched(call, job);
  if (launched.sorting) vh_cuda_claim_by_region(call, job);
  VH_WITH_FORM(job->source.form, launch_claim, call, &launched);
}

void vh_cuda_rank(vh_call *call, const vh_activation *job) {
  const Parts parts = parts_of(job, VH_MAX_PARTS);
  launch(call, count_winners, {VH_MAX(parts.winners, parts.holes)}, *job, parts);
  launch(call, rank_winners, {VH_MAX(parts.winners, parts.holes)}, *job, parts);
}

void vh_cuda_finish(vh_call *call, const vh_activation *job) {
  const vh_activation launched = as_launched(call, job);
  VH_WITH_FORM(job->source.form, launch_finish, call, &launched);
}
