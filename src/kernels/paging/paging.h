/* The device's side of paging; see host/paging/pager.h. Arrays that are called shared are in host
 * memory that the device can reach. */
#ifndef VH_KERNELS_PAGING_PAGING_H
#define VH_KERNELS_PAGING_PAGING_H

#include "kernels/grid/group.h"
#include "kernels/map/values.h"

/* ---- Screening a frame's new blocks for those that the host has ---- */

/* A Bloom filter with all of a name's bits in one word, so that a test crosses the bus once. With
 * a word for each block, about one absent name in 10,000 passes. */
typedef struct vh_filter {
  uint64_t *words;
  uint32_t count;
} vh_filter;

VH_INLINE uint64_t *vh_filter_word(vh_filter filter, uint64_t name, uint64_t *bits) {
  const uint64_t code = vh_code_of_name(name);
  const uint32_t places = vh_mix(~(uint32_t)code);
  *bits = 0;
  VH_UNROLL
  for (int i = 0; i < 5; i++) *bits |= 1ull << (places >> 6 * i & 63);
  return &filter.words[vh_scale((uint32_t)(code >> 32), filter.count)];
}

typedef struct vh_screening {
  vh_map_state *map_state;
  const vh_grid_state *state;
  const vh_visit *visits;
  const uint64_t *waiting; /* NULL for a frame that is alone, which has a view instead */
  vh_view view;
  bool view_on_device;
  bool refuses; /* whatever it finds */
  uint32_t workers;
  vh_filter filter;   /* shared; it may have no words */
  uint64_t *suspects; /* shared; names, in no order */
  uint32_t *suspect_count, room;
} vh_screening;

/* One worker's share of the marked blocks. It has the frame refused, as one that does not fit is,
 * if the host may have any of the new ones. */
VH_INLINE uint64_t vh_pass_screen(const vh_screening *job, size_t worker) {
  if (job->refuses && !worker) vh_atomic_store(&job->map_state->gave_up, 1);
  for (size_t n = worker; job->filter.count && n < job->state->visits; n += job->workers) {
    const vh_visit visit = job->visits[n];
    if (!(visit.block & VH_NEW_BLOCK)) continue;
    const vh_view *view = job->view_on_device ? &job->state->view : &job->view;
    const uint64_t name = job->waiting ? job->waiting[visit.block & ~VH_NEW_BLOCK]
                                       : vh_name_of(vh_lattice_key(view, visit.position));
    uint64_t bits;
    const uint64_t word = *vh_filter_word(job->filter, name, &bits);
    if (bits & ~word) continue;
    vh_atomic_store(&job->map_state->gave_up, 1);
    const uint32_t place = vh_atomic_add(job->suspect_count, 1);
    if (place < job->room) job->suspects[place] = name;
  }
  return 0;
}

/* ---- Telling the host what has changed ---- */

typedef struct vh_stocktaking {
  vh_blocks blocks;
  uint32_t *changed; /* shared; takes over the blocks' bitset, which is cleared */
  uint64_t *names;   /* shared; of the block at each changed index, or 0 if there is none */
} vh_stocktaking;

/* The lanes of a word of the bitset. */
VH_INLINE uint64_t vh_pass_take_stock(const vh_stocktaking *job, size_t thread) {
  const vh_blocks *blocks = &job->blocks;
  const uint32_t word = (uint32_t)vh_item_of(thread);
  const uint32_t bits = blocks->changed[word] & vh_bits_within(blocks->map.capacity, word);
  VH_FOR_SHARE(bit, vh_lane_of(thread), 32) {
    const uint32_t index = 32 * word + bit;
    if (!(bits >> bit & 1)) continue;
    job->names[index] =
        vh_bit_test(blocks->map.occupied, index)
            ? vh_name_of(vh_key_load(vh_block_shape(), blocks->map.table.keys, index))
            : 0;
  }
  vh_lanes_join();
  if (!vh_lane_of(thread)) job->changed[word] = bits, blocks->changed[word] = 0;
  return 0;
}

/* ---- Finding how near any voxel is to being halved ---- */

typedef struct vh_weighing {
  vh_blocks blocks;
  uint32_t *fewest_spare; /* lowered to VH_MAX_WEIGHT less the greatest weight */
} vh_weighing;

/* One index. */
VH_INLINE uint64_t vh_pass_weigh(const vh_weighing *job, size_t index) {
  if (!vh_bit_test(job->blocks.map.occupied, (uint32_t)index)) return 0;
  uint32_t most = 0;
  for (size_t i = 0; i < VH_BLOCK_VOXELS; i++)
    most = VH_MAX(most, vh_weight(job->blocks.shapes[index * VH_BLOCK_VOXELS + i]));
  vh_atomic_lower(job->fewest_spare, VH_MAX_WEIGHT - most);
  return 0;
}

/* ---- Bringing blocks back ---- */

typedef struct vh_unloading {
  vh_rows rows; /* from shared rows that lie end to end */
  const uint32_t *indices;
} vh_unloading;

/* One thread's share of a row: copies it to its index. */
VH_INLINE uint64_t vh_pass_unload(const vh_unloading *job, size_t thread) {
  const size_t row = thread >> job->rows.group_bits;
  vh_copy_row(&job->rows, job->indices[row], row,
              (uint32_t)thread & vh_below(job->rows.group_bits));
  return 0;
}

#endif
