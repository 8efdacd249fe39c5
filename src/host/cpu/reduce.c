/* Reductions on the CPU. Each thread owns a range of rows and reads every index, which costs far
 * less than atomics would. */
#include "cpu.h"

#define POINTS_PER_THREAD 16384 /* fewer are not worth waking one for */

VH_INLINE uint64_t reduce_as(const vh_reducer *job, vh_value_type type, size_t channels,
                             uint32_t begin, uint32_t end) {
  const vh_reduction *io = &job->io;
  for (size_t point = 0; point < io->count; point++) {
    const uint32_t row = (uint32_t)io->indices[point];
    if (row - begin >= end - begin) continue;
    job->counts[row]++;
    for (size_t c = 0; io->values && c < channels; c++) {
      const uint32_t code =
          vh_code_of_bits(type, vh_load_value(type, io->values, point * channels + c));
      vh_extremes *cell = &job->extremes[row * channels + c];
      cell->lowest = VH_MIN(cell->lowest, code);
      cell->highest_inverted = VH_MIN(cell->highest_inverted, ~code);
    }
  }
  for (size_t point = 0; vh_reduction_sums(io) && point < io->count; point++) {
    const uint32_t row = (uint32_t)io->indices[point];
    if (row - begin >= end - begin) continue;
    for (size_t c = 0; c < channels; c++)
      job->sums[row * channels + c] +=
          vh_term_of(type, vh_load_value(type, io->values, point * channels + c),
                     vh_unit_exponent(job->extremes[row * channels + c], job->counts[row]));
  }
  return 0;
}

VH_INLINE uint64_t reduce_rows_body(const void *reducer, size_t begin, size_t end) {
  const vh_reducer job = *(const vh_reducer *)reducer;
  if (job.io.type == VH_VALUE_FLOAT32 && job.io.channels == 3) /* points */
    return reduce_as(&job, VH_VALUE_FLOAT32, 3, (uint32_t)begin, (uint32_t)end);
  return reduce_as(&job, job.io.type, (size_t)job.io.channels, (uint32_t)begin, (uint32_t)end);
}
VH_VECTORISED(reduce_rows)

void vh_cpu_reduce(vh_call *call, const vh_reducer *job) {
  const size_t threads =
      VH_MIN((size_t)call->context->threads, job->io.count / POINTS_PER_THREAD + 1);
  vh_cpu_for(call, reduce_rows, job, job->io.rows, VH_DIV_UP(job->io.rows, threads));
}
