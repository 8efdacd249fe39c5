/* Recursive coordinate bisection (Berger and Bokhari, 1987) of a sample of the blocks. Every rank
 * gets the whole sample and comes to the same boxes. */
#include "regions.h"

#include "ranks.h"

#include <stdlib.h>

enum { LEAST_SAMPLE = 16384, SAMPLE_FOR_EACH_RANK = 256 };

typedef struct sighting {
  uint64_t code, rank;
} sighting;

/* A key's hash decides, so a block is sampled by all the ranks that hold it or by none, and counts
 * once however many do. */
static sighting *gather_sample(block_list held, size_t *count) {
  int64_t total = (int64_t)held.count;
  sum_over_ranks(&total, 1);
  const uint64_t one_in = total / (LEAST_SAMPLE + (int64_t)SAMPLE_FOR_EACH_RANK * rank_count()) + 1;
  sighting *own = must_allocate(held.count, sizeof *own);
  size_t sampled = 0;
  for (size_t i = 0; i < held.count; i++) {
    uint64_t hash = held.codes[i];
    for (int round = 0; round < 2; round++) hash = (hash ^ hash >> 31) * 0x9e3779b97f4a7c15U;
    if ((hash >> 32) % one_in == 0) own[sampled++] = (sighting){held.codes[i], own_rank()};
  }
  sighting *all = gather_from_ranks(own, sampled, sizeof *own, count);
  free(own);
  return all;
}

typedef struct cut {
  int axis;
  int32_t at;  /* the first coordinate of the far side */
  size_t cost; /* blocks in the halos that it makes, and by which it misses the balance */
} cut;

static cut cut_across(block_list blocks, int axis, size_t wanted_before) {
  uint64_t *sorted = must_allocate(blocks.count, sizeof *sorted);
  for (size_t i = 0; i < blocks.count; i++)
    sorted[i] = coordinate_of(blocks.codes[i], axis) + KEY_LIMIT;
  qsort(sorted, blocks.count, sizeof *sorted, compare_codes);
  size_t low = wanted_before, high = wanted_before;
  while (low && sorted[low - 1] == sorted[wanted_before]) low--;
  while (high < blocks.count && sorted[high] == sorted[wanted_before]) high++;
  const bool after = high - wanted_before < wanted_before - low;
  const uint64_t at = sorted[wanted_before] + after;
  size_t cost = after ? high - wanted_before : wanted_before - low;
  for (size_t i = 0; i < blocks.count; i++)
    cost += sorted[i] + VH_HALO_BEFORE >= at && sorted[i] < at + VH_HALO_AFTER;
  free(sorted);
  return (cut){axis, (int32_t)at - KEY_LIMIT, cost};
}

/* NOLINTNEXTLINE(misc-no-recursion): as deep as the logarithm of `count` */
static void bisect(block_list blocks, vh_block_box box, int count, vh_block_box *boxes) {
  *boxes = box;
  if (count == 1) return;
  const int before = count / 2;
  cut best = {0, box.min[0], SIZE_MAX};
  for (int axis = 0; axis < 3 && blocks.count; axis++) {
    const cut tried = cut_across(blocks, axis, blocks.count * before / count);
    if (tried.cost < best.cost) best = tried;
  }
  vh_block_box sides[2] = {box, box};
  sides[0].max[best.axis] = sides[1].min[best.axis] = best.at;
  for (int far = 0; far < 2; far++) {
    const block_list inside = blocks_in_box(blocks, &sides[far]);
    bisect(inside, sides[far], far ? count - before : before, far ? boxes + before : boxes);
    free(inside.codes);
  }
}

/* Pairs ranks and boxes greedily, from the largest overlap down. */
static vh_block_box *deal_boxes(const vh_block_box *boxes, const sighting *sample, size_t count) {
  const size_t ranks = (size_t)rank_count(), pairs = ranks * ranks;
  uint64_t *overlaps = must_allocate(pairs, sizeof *overlaps); /* blocks * pairs + the pair */
  for (size_t pair = 0; pair < pairs; pair++) overlaps[pair] = pair;
  for (size_t i = 0; i < count; i++)
    for (size_t box = 0; box < ranks; box++)
      if (box_holds(&boxes[box], sample[i].code)) overlaps[sample[i].rank * ranks + box] += pairs;
  qsort(overlaps, pairs, sizeof *overlaps, compare_codes);

  vh_block_box *regions = must_allocate(ranks, sizeof *regions);
  bool *has_box = must_allocate(2 * ranks, sizeof *has_box), *is_dealt = has_box + ranks;
  for (size_t i = pairs; i--;) {
    const size_t rank = overlaps[i] % pairs / ranks, box = overlaps[i] % ranks;
    if (has_box[rank] || is_dealt[box]) continue;
    has_box[rank] = is_dealt[box] = true;
    regions[rank] = boxes[box];
  }
  free(has_box), free(overlaps);
  return regions;
}

vh_block_box *choose_regions(block_list held) {
  size_t count = 0;
  sighting *sample = gather_sample(held, &count);
  block_list distinct = {must_allocate(count, sizeof(uint64_t)), count};
  for (size_t i = 0; i < count; i++) distinct.codes[i] = sample[i].code;
  sort_blocks(&distinct);

  vh_block_box *boxes = must_allocate(rank_count(), sizeof *boxes);
  bisect(distinct, all_of_space(), rank_count(), boxes);
  vh_block_box *regions = deal_boxes(boxes, sample, count);
  free(boxes), free(distinct.codes), free(sample);
  return regions;
}
