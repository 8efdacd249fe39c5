/* Bitsets: which indices are in use, and which positions of a batch add a key. */
#ifndef VH_KERNELS_BITSET_H
#define VH_KERNELS_BITSET_H

#include <voxhash/detail/portable.h>

/* A bitset is counted in at most this many parts, whose sums then place each part's output. */
#define VH_MAX_PARTS 1024

/* The first `count` bits of `words`, or their complement. */
typedef struct vh_bits {
  const uint32_t *words;
  uint32_t count;
  uint32_t flip; /* 0 or all ones */
} vh_bits;

/* Writes the positions of the first `limit` set bits, ascending, and their full count. */
typedef struct vh_listing {
  vh_bits bits;
  uint32_t *positions, limit;
  uint32_t *total; /* may be NULL */
  uint32_t *parts; /* scratch, VH_MAX_PARTS entries */
} vh_listing;

VH_INLINE uint32_t vh_word_count(uint32_t bits) { return VH_DIV_UP(bits, 32); }

/* The bits of a word that lie among the first `count` of the set. */
VH_INLINE uint32_t vh_bits_within(uint32_t count, uint32_t word) {
  return word < count / 32 ? ~0u : word == count / 32 ? vh_below(count % 32) : 0;
}

VH_INLINE uint32_t vh_bits_word(vh_bits bits, uint32_t word) {
  uint32_t within = vh_bits_within(bits.count, word);
  return within ? (bits.words[word] ^ bits.flip) & within : 0;
}

VH_INLINE bool vh_bit_test(const uint32_t *words, uint32_t bit) {
  return words[bit / 32] >> bit % 32 & 1;
}

VH_INLINE void vh_bit_set(uint32_t *words, uint32_t bit) {
  vh_atomic_or(&words[bit / 32], 1u << bit % 32);
}

/* The position of the set bit that has `rank` others below it. */
VH_INLINE uint32_t vh_nth_bit(uint32_t mask, uint32_t rank) {
  for (; rank; rank--) mask &= mask - 1;
  return vh_lowest_bit(mask);
}

#endif
