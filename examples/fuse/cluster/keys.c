#include "keys.h"

#include "base/status.h"
#include "ranks.h"

#include <stdlib.h>

int compare_codes(const void *one, const void *other) {
  const uint64_t a = *(const uint64_t *)one, b = *(const uint64_t *)other;
  return (a > b) - (a < b);
}

static block_list room_for(size_t count) {
  return (block_list){must_allocate(count, sizeof(uint64_t)), 0};
}

bool list_blocks(const vh_grid *grid, vh_block_choice choice, block_list *list, failure *why) {
  vh_grid_stats stats = {.struct_size = sizeof stats};
  vh_status status = vh_grid_get_stats(grid, &stats);
  int32_t *keys = must_allocate(stats.blocks, sizeof(int32_t[3]));
  *list = room_for(stats.blocks);
  if (status == VH_OK) status = vh_grid_list_blocks(grid, choice, keys, stats.blocks, &list->count);
  for (size_t i = 0; i < list->count; i++) list->codes[i] = code_of(keys + 3 * i);
  free(keys);
  return succeeded(status, "list the blocks", why);
}

block_list blocks_in_box(block_list list, const vh_block_box *box) {
  block_list inside = room_for(list.count);
  for (size_t i = 0; i < list.count; i++)
    if (box_holds(box, list.codes[i])) inside.codes[inside.count++] = list.codes[i];
  return inside;
}

block_list compare_blocks(block_list list, block_list other, bool shared) {
  block_list kept = room_for(list.count);
  for (size_t i = 0, k = 0; i < list.count; i++) {
    while (k < other.count && other.codes[k] < list.codes[i]) k++;
    if ((k < other.count && other.codes[k] == list.codes[i]) == shared)
      kept.codes[kept.count++] = list.codes[i];
  }
  return kept;
}

void unite_blocks(block_list *list, block_list other) {
  block_list both = room_for(list->count + other.count);
  for (size_t i = 0, k = 0; i < list->count || k < other.count;) {
    const uint64_t a = i < list->count ? list->codes[i] : UINT64_MAX;
    const uint64_t b = k < other.count ? other.codes[k] : UINT64_MAX;
    both.codes[both.count++] = a < b ? a : b;
    i += a <= b, k += b <= a;
  }
  free(list->codes);
  *list = both;
}

void sort_blocks(block_list *list) {
  qsort(list->codes, list->count, sizeof *list->codes, compare_codes);
  size_t distinct = 0;
  for (size_t i = 0; i < list->count; i++)
    if (!distinct || list->codes[i] != list->codes[distinct - 1])
      list->codes[distinct++] = list->codes[i];
  list->count = distinct;
}

int32_t *keys_of(block_list list) {
  int32_t *keys = must_allocate(list.count, sizeof(int32_t[3]));
  for (size_t i = 0; i < 3 * list.count; i++)
    keys[i] = coordinate_of(list.codes[i / 3], (int)(i % 3));
  return keys;
}

bool erase_blocks(vh_grid *grid, block_list list, failure *why) {
  int32_t *keys = keys_of(list);
  const vh_status status = vh_grid_erase_blocks(grid, keys, list.count);
  free(keys);
  return succeeded(status, "erase blocks", why);
}

bool get_blocks(const vh_grid *grid, block_list list, void *sums, failure *why) {
  int32_t *keys = keys_of(list);
  const vh_status status = vh_grid_get_blocks(grid, keys, list.count, sums);
  free(keys);
  return succeeded(status, "read blocks", why);
}

size_t blocks_in_batch(const vh_grid *grid, size_t bytes) {
  const size_t blocks = bytes / vh_grid_block_bytes(grid);
  return blocks ? blocks : 1;
}
