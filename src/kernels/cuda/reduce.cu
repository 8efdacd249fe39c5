// Reductions: a thread for each channel of a few consecutive points; see map/reduce.h. They are
// bound by the requests that reach L2, so a block takes one long stretch of points, whose rows it
// meets again in L1.
#include "launch.cuh"

namespace {

constexpr uint32_t SPAN = 8; // a run with one index costs one set of atomics
constexpr uint32_t MOST_ROUNDS = 8;

struct Span {
  uint32_t rows[SPAN + 1]; // VH_NONE past the end
  uint32_t bits[SPAN];
  uint32_t channel;
};

template <vh_value_type Type>
__device__ Span load_span(const vh_reduction &io, uint32_t first, uint32_t channel) {
  const uint32_t channels = io.channels, left = uint32_t(io.count) - first;
  const size_t at = size_t(first) * channels + channel;
  Span span;
  span.channel = channel, span.rows[SPAN] = VH_NONE;
  auto load = [&](bool is_whole) {
#pragma unroll
    for (uint32_t k = 0; k < SPAN; k++) {
      const bool has_value = is_whole || (k < left && io.values);
      span.rows[k] = is_whole || k < left ? (io.indices + first)[k] : VH_NONE;
      span.bits[k] = has_value ? vh_load_value(Type, io.values, at + k * channels) : 0;
    }
  };
  left >= SPAN &&io.values ? load(true) : load(false);
  return span;
}

// Extremes only fall, so a stale `seen` is harmless. Of finite floats that are only summed, just
// the sign and the exponent matter, and those seldom change.
__device__ void lower_extreme(uint32_t *extreme, uint32_t seen, uint32_t code, bool is_exact) {
  constexpr uint32_t BINADE = 1 << 23;
  const bool is_finite = code + BINADE >= 2 * BINADE;
  if (code < seen && (is_exact || !is_finite || (code ^ seen) >= BINADE)) atomicMin(extreme, code);
}

template <vh_value_type Type>
__device__ void find_extremes(const vh_reducer &job, const Span &span) {
  const vh_reduction &io = job.io;
  const bool is_exact = io.mins || io.maxs;
  const bool are_needed = io.values && (is_exact || Type == VH_VALUE_FLOAT32);
  uint32_t count = 0, lowest = VH_NONE, highest = 0;
#pragma unroll
  for (uint32_t k = 0; k < SPAN; k++) {
    const uint32_t row = span.rows[k], code = vh_code_of_bits(Type, span.bits[k]);
    count++, lowest = min(lowest, code), highest = max(highest, code);
    if (row == span.rows[k + 1]) continue;
    if (row < uint32_t(io.rows) && span.channel == 0) atomicAdd(&job.counts[row], count);
    if (row < uint32_t(io.rows) && are_needed) {
      vh_extremes *cell = &job.extremes[size_t(row) * uint32_t(io.channels) + span.channel];
      const vh_extremes seen = *cell;
      lower_extreme(&cell->lowest, seen.lowest, lowest, is_exact);
      lower_extreme(&cell->highest_inverted, seen.highest_inverted, ~highest, is_exact);
    }
    count = 0, lowest = VH_NONE, highest = 0;
  }
}

template <vh_value_type Type> __device__ void add_terms(const vh_reducer &job, const Span &span) {
  const uint32_t rows = uint32_t(job.io.rows), channels = job.io.channels;
  int units[SPAN] = {};
#pragma unroll
  for (uint32_t k = 0; k < SPAN; k++) {
    const uint32_t row = span.rows[k] < rows ? span.rows[k] : 0;
    if (Type != VH_VALUE_FLOAT32) break;
    units[k] = k && span.rows[k] == span.rows[k - 1]
                   ? units[k - 1]
                   : vh_unit_exponent(job.extremes[size_t(row) * channels + span.channel],
                                      job.counts[row]);
  }
  uint64_t sum = 0;
#pragma unroll
  for (uint32_t k = 0; k < SPAN; k++) {
    const uint32_t row = span.rows[k];
    sum += vh_term_of(Type, span.bits[k], units[k]);
    if (row == span.rows[k + 1]) continue;
    if (row < rows) vh_atomic_add64(&job.sums[size_t(row) * channels + span.channel], sum);
    sum = 0;
  }
}

// A block takes `each` spans. The second pass goes backward, and so starts with what is still in
// L2.
template <vh_value_type Type, bool Adds>
__global__ RESIDENT(BLOCK, Adds ? 5 : 6) void reduce_spans(const vh_reducer job,
                                                           const uint32_t each) {
  await_earlier_kernels();
  const uint32_t channels = job.io.channels, block = Adds ? gridDim.x - 1 - blockIdx.x : blockIdx.x;
  const uint32_t end = min((block + 1) * each * SPAN, uint32_t(job.io.count));
  uint32_t first = (block * each + threadIdx.x / channels) * SPAN, channel = threadIdx.x % channels;
  const uint32_t points_on = BLOCK / channels * SPAN, channels_on = BLOCK % channels;
#pragma unroll 1
  while (first < end) {
    const Span span = load_span<Type>(job.io, first, channel);
    Adds ? add_terms<Type>(job, span) : find_extremes<Type>(job, span);
    first += points_on, channel += channels_on;
    if (channel >= channels) first += SPAN, channel -= channels;
  }
}

template <vh_value_type Type> void launch_reduce(vh_call *call, const vh_reducer *job) {
  const uint32_t spans = uint32_t(VH_DIV_UP(job->io.count, SPAN));
  const uint32_t channels = job->io.channels;
  const size_t waves = size_t(spans) * channels / BLOCK / resident_blocks(call);
  const uint32_t rounds = uint32_t(VH_MIN(waves / 4 + 1, MOST_ROUNDS));
  const uint32_t each = VH_MAX(rounds * BLOCK / channels, 1u);
  const Shape shape = {VH_DIV_UP(spans, each)};
  launch(call, reduce_spans<Type, false>, shape, *job, each);
  if (vh_reduction_sums(&job->io)) launch(call, reduce_spans<Type, true>, shape, *job, each);
}

} // namespace

void vh_cuda_reduce(vh_call *call, const vh_reducer *job) {
  switch (job->io.type) {
  case VH_VALUE_FLOAT32: return launch_reduce<VH_VALUE_FLOAT32>(call, job);
  case VH_VALUE_INT32: return launch_reduce<VH_VALUE_INT32>(call, job);
  case VH_VALUE_UINT8: return launch_reduce<VH_VALUE_UINT8>(call, job);
  }
}
