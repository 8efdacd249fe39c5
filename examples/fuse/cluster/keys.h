/* Block keys as single numbers that ascend in z, y, x order, and sorted lists of them. */
#ifndef FUSE_CLUSTER_KEYS_H
#define FUSE_CLUSTER_KEYS_H

#include "base/failure.h"

#include <voxhash/blocks.h>

#define KEY_BITS 21
#define KEY_LIMIT (VH_MAX_BLOCK_KEY + 1)

static inline uint64_t code_of(const int32_t key[3]) {
  uint64_t code = 0;
  for (int axis = 0; axis < 3; axis++) code |= (uint64_t)(key[axis] + KEY_LIMIT) << KEY_BITS * axis;
  return code;
}

static inline int32_t coordinate_of(uint64_t code, int axis) {
  return (int32_t)(code >> KEY_BITS * axis & (2 * KEY_LIMIT - 1)) - KEY_LIMIT;
}

static inline bool box_holds(const vh_block_box *box, uint64_t code) {
  bool holds = true;
  for (int axis = 0; axis < 3; axis++)
    holds &=
        coordinate_of(code, axis) >= box->min[axis] && coordinate_of(code, axis) < box->max[axis];
  return holds;
}

static inline vh_block_box box_grown(vh_block_box box, int before, int after) {
  for (int axis = 0; axis < 3; axis++) box.min[axis] -= before, box.max[axis] += after;
  return box;
}

static inline vh_block_box all_of_space(void) {
  return box_grown((vh_block_box){0}, KEY_LIMIT, KEY_LIMIT);
}

/** For qsort and bsearch, of anything that begins with a code. */
int compare_codes(const void *one, const void *other);

/** The caller frees `codes`. */
typedef struct block_list {
  uint64_t *codes;
  size_t count;
} block_list;

bool list_blocks(const vh_grid *grid, vh_block_choice choice, block_list *list, failure *why);

block_list blocks_in_box(block_list list, const vh_block_box *box);

/** Those that `other` has too or, if not `shared`, those that it lacks. */
block_list compare_blocks(block_list list, block_list other, bool shared);

/** Adds those of `other` that the list lacks. */
void unite_blocks(block_list *list, block_list other);

/** Sorts codes in any order, and drops repeats. */
void sort_blocks(block_list *list);

/** The keys as the library takes them, for the caller to free. */
int32_t *keys_of(block_list list);

bool erase_blocks(vh_grid *grid, block_list list, failure *why);
bool get_blocks(const vh_grid *grid, block_list list, void *sums, failure *why);

/** How many blocks to handle at a time: about `bytes` of sums, and at least one. */
size_t blocks_in_batch(const vh_grid *grid, size_t bytes);

/** Up to `most` codes from `first` on, which stay the list's. */
static inline block_list batch_of(block_list list, size_t first, size_t most) {
  return (block_list){list.codes + first, list.count - first < most ? list.count - first : most};
}

#endif
