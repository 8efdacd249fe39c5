/* The plain passes and the bitset's listing, as loops. */
#include "cpu.h"

/* The job is copied so that the compiler knows no store of the pass can change it. */
#define DEFINE_BODY(name, type)                                                                    \
  VH_INLINE uint64_t loop_##name##_body(const void *job, size_t begin, size_t end) {               \
    const type own = *(const type *)job;                                                           \
    uint64_t tally = 0;                                                                            \
    for (size_t i = begin; i < end; i++) tally += vh_pass_##name(&own, i);                         \
    return tally;                                                                                  \
  }
#define DEFINE_SCALAR_LOOP(name, type, grain)                                                      \
  DEFINE_BODY(name, type)                                                                          \
  static uint64_t loop_##name(const void *job, size_t begin, size_t end) {                         \
    return loop_##name##_body(job, begin, end);                                                    \
  }
#define DEFINE_VECTOR_LOOP(name, type, grain) DEFINE_BODY(name, type) VH_VECTORISED(loop_##name)
VH_SCALAR_PASSES(DEFINE_SCALAR_LOOP)
VH_VECTOR_PASSES(DEFINE_VECTOR_LOOP)

void vh_cpu_run(vh_call *call, vh_pass pass, const void *job, vh_launch launch) {
#define LOOP_ENTRY(name, type, grain) {loop_##name, grain},
  static const struct {
    vh_range_function *loop;
    size_t grain;
  } passes[VH_PASS_COUNT] = {VH_PASSES(LOOP_ENTRY)};
  if (!vh_launch_is_open(&launch)) return;
  vh_launch_tally(&launch,
                  vh_cpu_for(call, passes[pass].loop, job, launch.count, passes[pass].grain));
}

static size_t words_in_part(const vh_listing *job) {
  return VH_MAX(VH_DIV_UP(vh_word_count(job->bits.count), VH_MAX_PARTS), 4096);
}

VH_INLINE uint64_t count_part_body(const vh_listing *job, size_t begin, size_t end) {
  uint32_t count = 0;
  for (size_t word = begin; word < end; word++)
    count += vh_popcount(vh_bits_word(job->bits, (uint32_t)word));
  job->parts[begin / words_in_part(job)] = count;
  return count;
}
VH_VECTORISED(count_part)

void vh_cpu_list_words(const vh_listing *job, size_t begin, size_t end, uint32_t rank) {
  const vh_listing own = *job;
  for (size_t first = begin; first < end && rank < own.limit; first += 64) {
    const size_t last = VH_MIN(first + 64, end);
    uint32_t any = 0; /* holes are sparse, and this loop vectorises */
    for (size_t word = first; word < last; word++) any |= own.bits.words[word] ^ own.bits.flip;
    for (uint32_t word = (uint32_t)first; any && word < last; word++)
      for (uint32_t set = vh_bits_word(own.bits, word); set && rank < own.limit; set &= set - 1)
        own.positions[rank++] = 32 * word + vh_lowest_bit(set);
  }
}

static uint64_t list_part(const void *listing, size_t begin, size_t end) {
  const vh_listing *job = listing;
  uint32_t rank = 0;
  for (size_t part = 0; part < begin / words_in_part(job); part++) rank += job->parts[part];
  vh_cpu_list_words(job, begin, end, rank);
  return 0;
}

void vh_cpu_list(vh_call *call, const vh_listing *job) {
  size_t words = vh_word_count(job->bits.count);
  uint64_t total = vh_cpu_for(call, count_part, job, words, words_in_part(job));
  if (job->total) *job->total = (uint32_t)total;
  vh_cpu_for(call, list_part, job, words, words_in_part(job));
}
