/* A channel's cells. A block's row holds every cell's count, and then every cell's sums: uint16
 * votes that add up to the count, or int32 sums of at most VH_FEATURE_LEVELS times it in size. */
#ifndef VH_KERNELS_CHANNEL_CELLS_H
#define VH_KERNELS_CHANNEL_CELLS_H

#include <voxhash/channel.h>

#include "kernels/grid/group.h"
#include "kernels/submap/merge.h"

#define VH_VOTES_IN_WORD 4 /* a cell's votes are padded to whole 64-bit words */

typedef struct vh_cells {
  char *rows;
  uint32_t row_bytes, sums_bytes; /* of a block, and of a cell */
  uint32_t size, side_bits;
  bool is_labels;
} vh_cells;

typedef struct vh_channel_list {
  vh_cells each[VH_MAX_CHANNELS];
  uint32_t count;
} vh_channel_list;

/* The blocks of the batch or scan that has just been fused, by their `position`. */
typedef struct vh_visited {
  const vh_visit *visits;
  const uint32_t *count; /* 0 if it was refused */
  uint32_t workers;
} vh_visited;

VH_INLINE uint32_t vh_cell_count(const vh_cells *cells) {
  return (uint32_t)VH_BLOCK_VOXELS >> 3 * cells->side_bits;
}

VH_INLINE uint16_t *vh_cell_samples(const vh_cells *cells, size_t index, uint32_t cell) {
  return (uint16_t *)(cells->rows + index * cells->row_bytes) + cell;
}

VH_INLINE void *vh_cell_sums(const vh_cells *cells, size_t index, uint32_t cell) {
  return (char *)vh_cell_samples(cells, index, vh_cell_count(cells)) +
         (size_t)cell * cells->sums_bytes;
}

/* A GPU's compiler would copy bytes, and a CPU's must know that the votes alias the word. */
VH_INLINE uint64_t vh_word_of_votes(const void *votes, uint32_t word) {
  uint64_t loaded;
  const uint64_t *at = (const uint64_t *)votes + word;
  VH_EITHER((void)(loaded = *at), (void)memcpy(&loaded, at, sizeof loaded));
  return loaded;
}

/* The cell that holds a voxel of a block. */
VH_INLINE uint32_t vh_cell_holding(const vh_cells *cells, uint32_t place) {
  uint32_t cell = 0;
  VH_EACH_AXIS(a)
  cell |= (place >> 3 * a & 7) >> cells->side_bits << (3 - cells->side_bits) * (uint32_t)a;
  return cell;
}

/* The place in its block of a cell's k-th voxel. */
VH_INLINE uint32_t vh_voxel_in_cell(const vh_cells *cells, uint32_t cell, uint32_t k) {
  const uint32_t inner = cells->side_bits, outer = 3 - inner;
  uint32_t place = 0;
  VH_EACH_AXIS(a) {
    const uint32_t first = (cell >> outer * (uint32_t)a & vh_below(outer)) << inner;
    place |= (first | (k >> inner * (uint32_t)a & vh_below(inner))) << 3 * a;
  }
  return place;
}

/* The samples of a cell's voxels together. `shapes` are its block's. */
VH_INLINE uint32_t vh_weight_in_cell(const vh_cells *cells, const uint64_t *shapes, uint32_t cell) {
  uint32_t weight = 0;
  for (uint32_t k = 0; k < 1u << 3 * cells->side_bits; k++)
    weight += vh_weight(shapes[vh_voxel_in_cell(cells, cell, k)]);
  return weight;
}

/* Whether samples could have made a cell's sums. Fusion relies on that never to wrap. */
VH_INLINE bool vh_cell_is_possible(const vh_cells *cells, size_t index, uint32_t cell) {
  const uint32_t count = *vh_cell_samples(cells, index, cell);
  uint32_t faults = 0, total = 0;
  if (cells->is_labels) {
    const uint16_t *votes = (const uint16_t *)vh_cell_sums(cells, index, cell);
    for (uint32_t i = 0; i < cells->size; i++) total += votes[i];
    for (uint32_t i = cells->size; i < cells->sums_bytes / 2; i++) faults |= votes[i];
    return total == count && !faults;
  }
  const int32_t *sums = (const int32_t *)vh_cell_sums(cells, index, cell);
  const int32_t most = VH_FEATURE_LEVELS * (int32_t)count;
  for (uint32_t i = 0; i < cells->size; i++) faults |= (sums[i] > most) | (sums[i] < -most);
  return !faults;
}

/* The lanes of an index: tally it if a cell is impossible. */
VH_INLINE uint64_t vh_pass_check_cells(const vh_cells *cells, size_t thread) {
  bool possible = true;
  for (uint32_t cell = vh_lane_of(thread); cell < vh_cell_count(cells); cell += VH_LANES)
    possible &= vh_cell_is_possible(cells, vh_item_of(thread), cell);
  return vh_lanes_any(!possible) && !vh_lane_of(thread);
}

/* ---- Scaling ---- */

VH_INLINE int32_t vh_scaled_sum(double sum, double share) { return (int32_t)rint(sum * share); }

/* Gives a cell `kept` of its `count` samples, where it holds `more` besides its own; that may be
 * NULL. Votes round down, so fewer may be left, but the leader keeps one. Returns how many are. */
VH_INLINE uint32_t vh_scale_sums(const vh_cells *cells, void *sums, const void *more,
                                 uint32_t count, uint32_t kept) {
  if (!cells->is_labels) {
    const double share = (double)kept / count;
    int32_t *own = (int32_t *)sums;
    for (uint32_t i = 0; i < cells->size; i++)
      own[i] = vh_scaled_sum((double)own[i] + (more ? ((const int32_t *)more)[i] : 0), share);
    return kept;
  }
  uint16_t *votes = (uint16_t *)sums;
  uint32_t left = 0, leader = 0, lead = 0;
  for (uint32_t word = 0; word < cells->sums_bytes / 8; word++) {
    uint64_t own = vh_word_of_votes(sums, word), other = more ? vh_word_of_votes(more, word) : 0;
    for (uint32_t i = VH_VOTES_IN_WORD * word; own | other; i++, own >>= 16, other >>= 16) {
      const uint32_t had = (uint32_t)(own & 0xffff) + (uint32_t)(other & 0xffff);
      if (had > lead) lead = had, leader = i;
      if (had) left += votes[i] = (uint16_t)(kept == count ? had : (uint64_t)had * kept / count);
    }
  }
  return left || !kept ? left : (votes[leader] = 1);
}

/* The lanes of a block: leave no cell more samples than its voxels have. */
VH_INLINE void vh_fade_cells(const vh_cells *cells, size_t index, const uint64_t *shapes,
                             uint32_t lane) {
  for (uint32_t cell = lane; cell < vh_cell_count(cells); cell += VH_LANES) {
    uint16_t *count = vh_cell_samples(cells, index, cell);
    const uint32_t most = *count ? vh_weight_in_cell(cells, shapes, cell) : 0;
    if (*count > most)
      *count = (uint16_t)vh_scale_sums(cells, vh_cell_sums(cells, index, cell), NULL, *count, most);
  }
}

/* ---- New blocks ---- */

#define VH_CLEARED_BYTES 8192 /* at a time */

typedef struct vh_clearing {
  vh_cells cells;
  vh_visited visited;
} vh_clearing;

/* The lanes of a worker: zero the rows of the blocks that are new. */
VH_INLINE uint64_t vh_pass_clear_cells(const vh_clearing *job, size_t thread) {
  const uint32_t bytes = job->cells.row_bytes, parts = VH_DIV_UP(bytes, VH_CLEARED_BYTES);
  const uint64_t zeros[2] = {0, 0};
  VH_FOR_WORK(n, thread, job->visited.workers, (size_t)*job->visited.count * parts) {
    const vh_visit visit = job->visited.visits[n / parts];
    if (!(visit.block & VH_NEW_BLOCK)) continue;
    char *row = job->cells.rows + (size_t)visit.position * bytes;
    const uint32_t first = (uint32_t)(n % parts) * VH_CLEARED_BYTES;
    const uint32_t end = VH_MIN(first + VH_CLEARED_BYTES, bytes);
    for (uint32_t at = first + 16 * vh_lane_of(thread); at < end; at += 16 * VH_LANES)
      vh_store_pair((uint64_t *)(row + at), zeros);
  }
  return 0;
}

/* ---- Merging ---- */

typedef struct vh_cell_merging {
  vh_merging blocks;
  vh_cells target, source; /* of one definition */
} vh_cell_merging;

/* One cell of a distinct key: gains the source's cell that holds its centre, if it has an observed
 * voxel by now. Tallies the halvings. */
VH_INLINE uint64_t vh_pass_merge_cells(const vh_cell_merging *job, size_t element) {
  const vh_cells *cells = &job->target;
  const int32_t *key = job->blocks.keys + 3 * (element / vh_cell_count(cells));
  const uint32_t cell = (uint32_t)(element % vh_cell_count(cells));
  const int32_t index = vh_block_index(&job->blocks.target, key);
  if (index < 0) return 0;
  double centre[3];
  int32_t at[3];
  vh_centre_of_voxel(key, vh_voxel_in_cell(cells, cell, 0), centre);
  VH_EACH_AXIS(a) centre[a] += 0.5 * vh_below(cells->side_bits);
  VH_EACH_AXIS(a) at[a] = (int32_t)floor(vh_transformed(job->blocks.backward[a], centre));
  const int32_t source_key[3] = {at[0] >> 3, at[1] >> 3, at[2] >> 3};
  const int32_t from = vh_block_index(&job->blocks.source, source_key);
  if (from < 0) return 0;
  const uint32_t from_cell = vh_cell_holding(cells, vh_place_in_block(at[0], at[1], at[2]));
  const uint32_t gain = *vh_cell_samples(&job->source, (size_t)from, from_cell);
  const uint64_t *shapes = job->blocks.target.shapes + (size_t)index * VH_BLOCK_VOXELS;
  if (!gain || !vh_weight_in_cell(cells, shapes, cell)) return 0;
  uint16_t *count = vh_cell_samples(cells, (size_t)index, cell);
  const uint32_t both = *count + gain, kept = both > VH_MAX_WEIGHT ? (both + 1) / 2 : both;
  *count = (uint16_t)vh_scale_sums(cells, vh_cell_sums(cells, (size_t)index, cell),
                                   vh_cell_sums(&job->source, (size_t)from, from_cell), both, kept);
  return kept != both;
}

#endif
