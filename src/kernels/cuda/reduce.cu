// Reductions: a thread for each channel of a few consecutive points; see map/reduce.h.
#include "launch.cuh"

namespace {

constexpr int SPAN = 8; // a run with one index costs one set of atomics

struct Span {
  uint32_t rows[SPAN + 1]; // VH_NONE for a point that is left out, and at the end
  uint32_t bits[SPAN];
  uint32_t channel;
};

__device__ Span load_span(const vh_reduction *io, size_t thread) {
  Span span;
  size_t channels = (size_t)io->channels, first = thread / channels * SPAN;
  span.channel = (uint32_t)(thread % channels);
  span.rows[SPAN] = VH_NONE;
#pragma unroll
  for (size_t k = 0; k < SPAN; k++) {
    size_t point = VH_MIN(first + k, io->count - 1), at = point * channels + span.channel;
    uint32_t row = (uint32_t)io->indices[point];
    span.rows[k] = first + k < io->count && row < io->rows ? row : VH_NONE;
    span.bits[k] = io->values ? vh_load_value(io->type, io->values, at) : 0;
  }
  return span;
}

__device__ void find_extremes(const vh_reducer *job, size_t thread) {
  Span span = load_span(&job->io, thread);
  uint32_t count = 0, lowest = VH_NONE, highest = 0;
#pragma unroll
  for (int k = 0; k < SPAN; k++) {
    uint32_t row = span.rows[k], code = vh_code_of_bits(job->io.type, span.bits[k]);
    count++, lowest = VH_MIN(lowest, code), highest = VH_MAX(highest, code);
    if (row == span.rows[k + 1]) continue;
    if (row != VH_NONE && span.channel == 0) vh_atomic_add(&job->counts[row], count);
    if (row != VH_NONE && job->io.values) {
      vh_extremes *cell = &job->extremes[(size_t)row * (size_t)job->io.channels + span.channel];
      vh_atomic_lower(&cell->lowest, lowest);
      vh_atomic_lower(&cell->highest_inverted, ~highest);
    }
    count = 0, lowest = VH_NONE, highest = 0;
  }
}

__device__ void add_terms(const vh_reducer *job, size_t thread) {
  Span span = load_span(&job->io, thread);
  const bool is_float = job->io.type == VH_VALUE_FLOAT32;
  const size_t channels = (size_t)job->io.channels;
  int units[SPAN] = {0};
#pragma unroll
  for (int k = 0; k < SPAN; k++) {
    uint32_t row = span.rows[k];
    if (!is_float || row == VH_NONE) continue;
    units[k] =
        k && row == span.rows[k - 1]
            ? units[k - 1]
            : vh_unit_exponent(job->extremes[row * channels + span.channel], job->counts[row]);
  }
  uint64_t sum = 0;
#pragma unroll
  for (int k = 0; k < SPAN; k++) {
    uint32_t row = span.rows[k];
    if (row == VH_NONE) continue;
    sum += vh_term_of(job->io.type, span.bits[k], units[k]);
    if (row == span.rows[k + 1]) continue;
    vh_atomic_add64(&job->sums[row * channels + span.channel], sum);
    sum = 0;
  }
}

template <void (*Step)(const vh_reducer *, size_t)>
__global__ __launch_bounds__(BLOCK) void reduce_spans(const vh_reducer job, const size_t threads) {
  await_earlier_kernels();
#pragma unroll 1
  for (size_t i = thread_id(); i < threads; i += size_t(gridDim.x) * BLOCK) Step(&job, i);
}

} // namespace

void vh_cuda_reduce(vh_call *call, const vh_reducer *job) {
  const size_t threads = VH_DIV_UP(job->io.count, SPAN) * size_t(job->io.channels);
  const Shape shape = {
      uint32_t(VH_MIN(VH_DIV_UP(threads, BLOCK), size_t(32) * resident_blocks(call)))};
  launch(call, reduce_spans<find_extremes>, shape, *job, threads);
  if (vh_reduction_sums(&job->io)) launch(call, reduce_spans<add_terms>, shape, *job, threads);
}
