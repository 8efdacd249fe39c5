/* Moving elements into and within the value buffers. */
#ifndef VH_KERNELS_MAP_VALUES_H
#define VH_KERNELS_MAP_VALUES_H

#include "activate.h"

/* How threads share the copying of elements. A CPU thread takes a whole element; on a GPU a group
 * of neighbouring threads does, so that their accesses coalesce. */
typedef struct vh_rows {
  char *to;
  const char *from; /* NULL stands for zeros */
  uint32_t bytes;   /* in an element */
  uint32_t unit;    /* 16, 4 or 1: the widest that the size and the addresses allow */
  uint32_t group_bits;
} vh_rows;

typedef struct vh_wide {
  VH_ALIGNED(16) uint32_t words[4];
} vh_wide;

#define VH_COPY_UNITS(type)                                                                        \
  for (uint32_t u = lane; u < rows->bytes / sizeof(type); u += 1u << rows->group_bits) {           \
    type unit;                                                                                     \
    memset(&unit, 0, sizeof unit);                                                                 \
    if (rows->from) unit = ((const type *)(rows->from + from_row * rows->bytes))[u];               \
    ((type *)(rows->to + to_row * rows->bytes))[u] = unit;                                         \
  }

VH_INLINE void vh_copy_row(const vh_rows *rows, size_t to_row, size_t from_row, uint32_t lane) {
  if (rows->unit == 16) {
    VH_COPY_UNITS(vh_wide)
  } else if (rows->unit == 4) {
    VH_COPY_UNITS(uint32_t)
  } else {
    VH_COPY_UNITS(uint8_t)
  }
}

typedef struct vh_scatter {
  vh_rows rows;
  const int32_t *indices;
  const vh_rank *ranks; /* the positions that won are chosen */
  uint32_t lane_bits;   /* threads for each 32 positions; at least a group */
} vh_scatter;

/* Elements of one word are the commonest and would be the dearest to copy one by one. */
VH_INLINE bool vh_rows_are_words(const vh_rows *rows) {
  return rows->bytes == 4 && rows->unit == 4;
}

#define VH_WORDS_AT_ONCE 4

/* One of 32 / VH_WORDS_AT_ONCE threads that share 32 positions, for such rows. */
VH_INLINE uint64_t vh_pass_scatter_words(const vh_scatter *job, size_t thread) {
  const uint32_t lanes = 32 / VH_WORDS_AT_ONCE, lane = (uint32_t)thread % lanes;
  const size_t word = thread / lanes, first = 32 * word + lane;
  const uint32_t chosen = job->ranks[word].won >> lane;
  int32_t indices[VH_WORDS_AT_ONCE];
  uint32_t values[VH_WORDS_AT_ONCE];
  VH_UNROLL
  for (size_t k = 0; k < VH_WORDS_AT_ONCE; k++) {
    const bool takes = chosen >> lanes * k & 1;
    indices[k] = takes ? job->indices[first + lanes * k] : -1;
    values[k] = takes && job->rows.from ? ((const uint32_t *)job->rows.from)[first + lanes * k] : 0;
  }
  VH_UNROLL
  for (int k = 0; k < VH_WORDS_AT_ONCE; k++)
    if (indices[k] >= 0) ((uint32_t *)job->rows.to)[indices[k]] = values[k];
  return 0;
}

/* One thread's share of 32 positions: copies the chosen ones' elements to their indices. */
VH_INLINE uint64_t vh_pass_scatter(const vh_scatter *job, size_t thread) {
  size_t word = thread >> job->lane_bits;
  uint32_t lane = (uint32_t)thread & vh_below(job->lane_bits), group_bits = job->rows.group_bits;
  uint32_t chosen = job->ranks[word].won, groups = 1u << (job->lane_bits - group_bits);
  for (uint32_t bit = lane >> group_bits; bit < 32 && chosen >> bit; bit += groups) {
    int32_t index = chosen >> bit & 1 ? job->indices[32 * word + bit] : -1;
    if (index >= 0)
      vh_copy_row(&job->rows, (size_t)index, 32 * word + bit, lane & vh_below(group_bits));
  }
  return 0;
}

typedef struct vh_gather {
  vh_rows rows;
  const uint32_t *old_from_new;
  uint32_t *new_from_old; /* may be NULL */
} vh_gather;

/* One thread's share of an element: fetches it from its old index. */
VH_INLINE uint64_t vh_pass_gather(const vh_gather *job, size_t thread) {
  size_t row = thread >> job->rows.group_bits;
  uint32_t lane = (uint32_t)thread & vh_below(job->rows.group_bits), old = job->old_from_new[row];
  vh_copy_row(&job->rows, row, old, lane);
  if (job->new_from_old && lane == 0) job->new_from_old[old] = (uint32_t)row;
  return 0;
}

/* Assignment needs the first position of each index, old keys' too. A set as large as the batch,
 * not the map, finds them: each seat holds the lowest position so far of one index. */
typedef struct vh_election {
  const int32_t *indices;
  uint32_t *seats, seat_count;
  bool direct; /* seat s is for index `first_index` + s, and other indices are left out */
  uint32_t first_index;
  bool is_crowded; /* the batch is longer than the capacity, so it repeats keys */
  vh_rows rows;
} vh_election;

/* One position: stands for its index's seat. */
VH_INLINE uint64_t vh_pass_stand(const vh_election *job, size_t number) {
  uint32_t position = (uint32_t)number;
  int32_t index = job->indices[position];
  if (index < 0 || (position && job->indices[position - 1] == index)) return 0;
  uint32_t seat = job->direct ? (uint32_t)index - job->first_index
                              : vh_scale(vh_mix((uint32_t)index), job->seat_count);
  for (; !job->direct; seat = seat + 1 < job->seat_count ? seat + 1 : 0) {
    uint32_t holder = vh_atomic_load(&job->seats[seat]);
    if (holder == VH_NONE) holder = vh_atomic_cas(&job->seats[seat], VH_NONE, position);
    if (holder == VH_NONE) return 0;
    if (job->indices[holder] == index) break;
  }
  if (seat >= job->seat_count) return 0;
  if (job->is_crowded)
    vh_atomic_lower(&job->seats[seat], position);
  else
    vh_atomic_min(&job->seats[seat], position);
  return 0;
}

/* One thread's share of a seat: copies its holder's element. Scattered reads cost less than
 * scattered writes would. */
VH_INLINE uint64_t vh_pass_assign(const vh_election *job, size_t thread) {
  const uint32_t seat = (uint32_t)(thread >> job->rows.group_bits), holder = job->seats[seat];
  if (holder == VH_NONE) return 0;
  const uint32_t index = job->direct ? job->first_index + seat : (uint32_t)job->indices[holder];
  vh_copy_row(&job->rows, index, holder, (uint32_t)thread & vh_below(job->rows.group_bits));
  return 0;
}

#endif
