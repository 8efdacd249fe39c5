// The kernels that activate a batch, and their launches; see map/activate.h for the steps.
#include <cooperative_groups.h>

#include "bitset.cuh"
#include "finish.cuh"

namespace {

__device__ uint32_t path_of(const vh_activation &job) {
  return job.sorting ? job.map.state->path : VH_IN_PLACE;
}

// As many as leave each thread the registers that its form needs.
template <class Form> constexpr uint32_t CLAIMING_BLOCKS = Form::tuned ? 6 : 4;
template <> constexpr uint32_t CLAIMING_BLOCKS<FixedForm<3, VH_FROM_KEYS>> = 8;

template <class Form, uint32_t Each>
__global__ RESIDENT(BLOCK, CLAIMING_BLOCKS<Form>) void claim_batch(const vh_activation job) {
  await_earlier_kernels();
  if (thread_id() == 0) job.map.state->outcome = vh_open_batch(job.map.state);
  if (path_of(job) != VH_IN_PLACE)
    claim_spilled<Form>(job);
  else
    claim_runs<Form, Each>(job);
}

// How many of a launch's first blocks share the winners, and how many the holes.
struct Parts {
  uint32_t winners, holes;
};

__global__ void count_winners(const vh_activation job, const Parts parts) {
  await_earlier_kernels();
  count_part(vh_winner_bits(&job), parts.winners, job.parts);
  const vh_listing holes =
      vh_hole_listing(&job, job.map.state->outcome.base, job.map.state->outcome.size_before);
  if (holes.bits.count) count_part(holes.bits, parts.holes, holes.parts);
}

__global__ void rank_winners(const vh_activation job, const Parts parts) {
  await_earlier_kernels();
  const vh_listing holes =
      vh_hole_listing(&job, job.map.state->outcome.base, job.map.state->outcome.size_before);
  if (holes.bits.count) list_part(holes, parts.holes);
  if (blockIdx.x >= parts.winners) return;
  const Words words = own_part(vh_winner_bits(&job), parts.winners);
  uint32_t total = walk_words(vh_winner_bits(&job), words, sum_earlier_parts(job.parts), VH_NONE,
                              [&](uint32_t word, uint32_t won, uint32_t rank) {
                                if (word < words.end)
                                  job.ranks[word] = {won, rank}, job.lost[word] = 0;
                              });
  if (blockIdx.x == parts.winners - 1 && threadIdx.x == 0) vh_close_activation(&job, total);
}

constexpr uint32_t SPANS = 4;

template <class Form, uint32_t Each>
__global__ RESIDENT(BLOCK, Form::tuned ? 6 : 4) void finish_batch(const vh_activation job) {
  await_earlier_kernels();
  finish<Form, Each, SPANS>(job, job.map.state->outcome, path_of(job));
}

// A small batch takes one launch. Every block ranks all of it for itself, so that only a map with
// holes needs a second barrier, and the last block to be done with the state closes the batch.
constexpr uint32_t SMALL_BATCH = 32768, SMALL_RESIDENT = 4;

template <class Form>
__global__ RESIDENT(BLOCK, SMALL_RESIDENT) void activate_small(const vh_activation job,
                                                               const uint32_t hole_parts) {
#if __CUDA_ARCH__ >= 600
  __shared__ vh_rank ranks[SMALL_BATCH / 32];
  const uint32_t words = vh_word_count(job.source.count);
  const vh_outcome opened = vh_open_batch(job.map.state);
  claim_runs<Form, 1>(job);
  const vh_listing holes = vh_hole_listing(&job, opened.base, opened.size_before);
  if (holes.bits.count) count_part(holes.bits, hole_parts, holes.parts);
  cooperative_groups::this_grid().sync();

  if (holes.bits.count) list_part(holes, hole_parts);
  const bool gave_up = job.map.state->gave_up;
  const uint32_t winners = walk_words(vh_winner_bits(&job), {0, words}, 0, VH_NONE,
                                      [&](uint32_t word, uint32_t won, uint32_t rank) {
                                        ranks[word] = {won, rank};
                                      });
  const vh_verdict verdict = vh_judge_batch(&job.map, gave_up, opened.size_before + winners);
  if (holes.bits.count)
    cooperative_groups::this_grid().sync();
  else
    __syncthreads();
  const bool is_last = threadIdx.x == 0 && atomicAdd(&job.map.state->arrived, 1) == gridDim.x - 1;

  vh_activation own = job;
  own.ranks = ranks;
  finish<Form, 1, 1>(own, vh_outcome_of(opened, winners, verdict), VH_IN_PLACE);
  if (!__syncthreads_or(is_last)) return;
  for (uint32_t word = threadIdx.x; word < words; word += BLOCK)
    job.ranks[word] = ranks[word], job.lost[word] = 0;
  if (threadIdx.x == 0) vh_close_batch(&job.map, job.report, opened, winners, verdict);
#endif
}

// ---- Launches ----

uint32_t hole_parts(const vh_activation *job) {
  return job->may_have_holes ? parts_for(job->map.capacity) : 0;
}

// Short spans give a short batch more warps, and leave fewer positions racing for the same new key.
// Long ones win where a batch mostly repeats, which it must if it dwarfs the capacity.
constexpr uint32_t SHORT = 2;
template <class Form> constexpr uint32_t LONG = Form::tuned ? 4 : SHORT;
template <class Form> uint32_t positions_each(const vh_activation *job) {
  const uint32_t count = job->source.count;

  const bool dwarfs = count >= 1 << 24 && count / 16 > job->map.capacity;
  return dwarfs || (job->sorting && count >= 1 << 23) ? LONG<Form> : SHORT;
}

template <class Form>
void launch_small(vh_call *call, Form, const vh_activation *job, uint32_t most) {
  const uint32_t parts = VH_MIN(hole_parts(job), most);
  launch(call, activate_small<Form>,
         {VH_MAX(VH_DIV_UP(job->source.count, BLOCK), parts), BLOCK, 0, true}, *job, parts);
}

template <class Form> void launch_claim(vh_call *call, Form, const vh_activation *job) {
  const uint32_t each = positions_each<Form>(job);
  launch(call, each == SHORT ? claim_batch<Form, SHORT> : claim_batch<Form, LONG<Form>>,
         {VH_DIV_UP(job->source.count, BLOCK * each)}, *job);
}

template <class Form> void launch_finish(vh_call *call, Form, const vh_activation *job) {
  const uint32_t each = positions_each<Form>(job);
  const uint32_t to_sweep = VH_MIN(job->source.count / (2 * BLOCK), resident_blocks(call) / 4 * 3);
  launch(call, each == SHORT ? finish_batch<Form, SHORT> : finish_batch<Form, LONG<Form>>,
         {VH_MAX(VH_DIV_UP(job->source.count, BLOCK * each * SPANS), to_sweep)}, *job);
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
  if (!call->context->cuda.cooperative || job->source.count > VH_MIN(most * BLOCK, SMALL_BATCH))
    return false;
  WITH_FORM_TYPE(job->source.form, launch_small, call, job, most / 2);
  return true;
}

void vh_cuda_claim(vh_call *call, const vh_activation *job) {
  const vh_activation launched = as_launched(call, job);
  if (launched.sorting) vh_cuda_claim_by_region(call, job);
  WITH_FORM_TYPE(job->source.form, launch_claim, call, &launched);
}

void vh_cuda_rank(vh_call *call, const vh_activation *job) {
  const Parts parts = {parts_for(job->source.count), hole_parts(job)};
  launch(call, count_winners, {VH_MAX(parts.winners, parts.holes)}, *job, parts);
  launch(call, rank_winners, {VH_MAX(parts.winners, parts.holes)}, *job, parts);
}

void vh_cuda_finish(vh_call *call, const vh_activation *job) {
  const vh_activation launched = as_launched(call, job);
  WITH_FORM_TYPE(job->source.form, launch_finish, call, &launched);
}
