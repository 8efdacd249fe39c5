/* Sharing the record of changed blocks among the mesher and any number of distance fields.
 *
 * Writers only ever set a bit. A reader first turns the bits into stamps, which stay: each index
 * keeps the last moment at which it was found changed, and each reader the moment it has reached.
 */
#ifndef VH_KERNELS_GRID_CHANGES_H
#define VH_KERNELS_GRID_CHANGES_H

#include "kernels/bitset.h"

typedef struct vh_stamping {
  vh_bits changed;
  uint32_t *words; /* the same, for writing */
  uint64_t *stamps, now;
  uint64_t recall_after; /* indices with a later stamp keep their bit, or get it back */
} vh_stamping;

/* One word of the bitset. */
VH_INLINE uint64_t vh_pass_stamp_changes(const vh_stamping *job, size_t word) {
  uint64_t *stamps = job->stamps + 32 * word;
  for (uint32_t set = vh_bits_word(job->changed, (uint32_t)word); set; set &= set - 1)
    stamps[vh_lowest_bit(set)] = job->now;
  uint32_t recalled = 0;
  if (job->recall_after < job->now)
    for (uint32_t bit = 0; bit < 32; bit++)
      recalled |= (uint32_t)(stamps[bit] > job->recall_after) << bit;
  job->words[word] = recalled;
  return 0;
}

#endif
