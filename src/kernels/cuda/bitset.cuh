// Counting and listing a bitset. Each CUDA block takes one part: it counts its bits in one step,
// and in the next sums the earlier parts' counts to know where its own begin.
#pragma once

#include "launch.cuh"

struct Words {
  uint32_t begin, end;
};

inline uint32_t parts_for(uint32_t bits) {
  return VH_MIN(VH_DIV_UP(vh_word_count(bits), BLOCK), uint32_t(VH_MAX_PARTS));
}

// The calling block's words, if the first `parts` blocks share the set.
__device__ inline Words own_part(vh_bits bits, uint32_t parts) {
  uint32_t words = vh_word_count(bits.count), each = VH_DIV_UP(VH_DIV_UP(words, parts), 32) * 32;
  return {min(blockIdx.x * each, words), min((blockIdx.x + 1) * each, words)};
}

__device__ inline uint32_t count_words(vh_bits bits, Words words) {
  uint32_t count = 0;
#pragma unroll 4
  for (uint32_t word = words.begin + threadIdx.x; word < words.end; word += BLOCK)
    count += __popc(vh_bits_word(bits, word));
  return block_sum(count);
}

__device__ inline void count_part(vh_bits bits, uint32_t parts, uint32_t *counts) {
  if (blockIdx.x >= parts) return;
  uint32_t count = count_words(bits, own_part(bits, parts));
  if (threadIdx.x == 0) counts[blockIdx.x] = count;
}

__device__ inline uint32_t sum_earlier_parts(const uint32_t *counts) {
  uint32_t sum = 0;
#pragma unroll 4
  for (uint32_t part = threadIdx.x; part < blockIdx.x; part += BLOCK) sum += counts[part];
  return block_sum(sum);
}

// Calls visit(word, its bits, the rank of its first bit) in every thread, for words past the end
// too, until `limit` bits have been seen. Returns the rank that it reached.
template <class Visit>
__device__ uint32_t walk_words(vh_bits bits, Words words, uint32_t rank, uint32_t limit,
                               Visit visit) {
  auto load = [&](uint32_t word) { return word < words.end ? vh_bits_word(bits, word) : 0; };
  uint32_t next = load(words.begin + threadIdx.x);
  for (uint32_t first = words.begin; first < words.end && rank < limit; first += BLOCK) {
    uint32_t word = first + threadIdx.x, set = next, total;
    next = load(word + BLOCK);
    visit(word, set, rank + block_prefix(__popc(set), total));
    rank += total;
  }
  return rank;
}

// A warp writes its words in turn, a lane for each bit, so that the stores coalesce. Full words
// make a long list, which should not push all else out of L2.
__device__ inline void list_part(const vh_listing &job, uint32_t parts) {
  if (blockIdx.x >= parts) return;
  const uint32_t lane = lane_id(), own = job.parts[blockIdx.x],
                 before = sum_earlier_parts(job.parts);
  if (job.total && blockIdx.x == parts - 1 && threadIdx.x == 0) *job.total = before + own;
  if (!own) return;
  walk_words(job.bits, own_part(job.bits, parts), before, job.limit,
             [&](uint32_t word, uint32_t set, uint32_t rank) {
               const uint32_t first = __shfl_sync(ALL_LANES, rank, 0);
               if (__all_sync(ALL_LANES, set == ~0u) && first + 1024 <= job.limit) {
#pragma unroll
                 for (uint32_t i = 0; i < 1024; i += 32)
                   __stcs(job.positions + first + lane + i, 32 * (word - lane) + lane + i);
                 return;
               }
               for (uint32_t busy = __ballot_sync(ALL_LANES, set); busy; busy &= busy - 1) {
                 uint32_t from = vh_lowest_bit(busy), theirs = __shfl_sync(ALL_LANES, set, from);
                 uint32_t at = __shfl_sync(ALL_LANES, rank, from) + __popc(theirs & vh_below(lane));
                 if (theirs >> lane & 1 && at < job.limit)
                   job.positions[at] = 32 * (word - lane + from) + lane;
               }
             });
}
