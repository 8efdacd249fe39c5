/* A parcel is 64-bit words: a count, the blocks' codes, and their sums without the words that are
 * zero. A parcel of no words ends the series. */
#include "exchange.h"

#include "job.h"
#include "ranks.h"

#include <stdlib.h>
#include <string.h>

enum { PARCEL_BYTES = 2 << 20, RUN = 64 };

/* Each run of words becomes a mask and the words that it marks. Returns the end. */
static uint64_t *drop_zeros(const uint64_t *words, size_t count, uint64_t *to) {
  for (size_t first = 0; first < count; first += RUN) {
    uint64_t *mask_at = to++, mask = 0;
    for (size_t i = 0; i < RUN && first + i < count; i++) {
      const uint64_t word = words[first + i];
      *to = word;
      to += word != 0;
      mask |= (uint64_t)(word != 0) << i;
    }
    *mask_at = mask;
  }
  return to;
}

/* May read one word past the end. */
static void restore_zeros(const uint64_t *from, uint64_t *words, size_t count) {
  for (size_t first = 0; first < count; first += RUN) {
    uint64_t mask = *from++;
    for (size_t i = 0; i < RUN && first + i < count; i++, mask >>= 1) {
      words[first + i] = *from & -(mask & 1);
      from += mask & 1;
    }
  }
}

static size_t words_of(const courier *post, size_t blocks) {
  return blocks * vh_grid_block_bytes(post->source) / sizeof(uint64_t);
}

/* Returns the parcel's bytes. */
static size_t pack(courier *post, block_list blocks, uint64_t *sums, uint64_t *parcel) {
  if (!blocks.count) return 0;
  post->ok = post->ok && get_blocks(post->source, blocks, sums, post->why) &&
             (!post->erases || erase_blocks(post->source, blocks, post->why));
  if (!post->ok) return 0;
  parcel[0] = blocks.count;
  memcpy(parcel + 1, blocks.codes, blocks.count * sizeof *blocks.codes);
  const uint64_t *end = drop_zeros(sums, words_of(post, blocks.count), parcel + 1 + blocks.count);
  return (size_t)(end - parcel) * sizeof *parcel;
}

static void unpack(courier *post, uint64_t *parcel, uint64_t *sums) {
  if (!post->ok) return;
  const block_list blocks = {parcel + 1, parcel[0]};
  restore_zeros(blocks.codes + blocks.count, sums, words_of(post, blocks.count));
  int32_t *keys = keys_of(blocks);
  post->ok = succeeded(vh_grid_add_blocks(post->target, keys, blocks.count, sums),
                       "add another rank's blocks", post->why);
  free(keys);
}

void trade_blocks(courier *post, block_list sent, int to, int from) {
  const size_t most = blocks_in_batch(post->source, PARCEL_BYTES), words = words_of(post, most);
  const size_t room = most + words + words / RUN + 3;
  uint64_t *sums = must_allocate(words + 2 * room, sizeof *sums);
  uint64_t *outgoing = sums + words, *incoming = outgoing + room;
  for (size_t done = 0; to != NOBODY || from != NOBODY;) {
    const block_list batch = batch_of(sent, done, most);
    const size_t bytes = to == NOBODY ? 0 : pack(post, batch, sums, outgoing);
    if (trade(to, outgoing, bytes, from, incoming, room * sizeof *incoming))
      unpack(post, incoming, sums);
    else
      from = NOBODY;
    if (!bytes) to = NOBODY;
    done += batch.count;
  }
  free(sums);
}

void scatter_blocks(courier *post, block_list blocks, const vh_block_box *regions, bool with_halo) {
  for (int round = 1; round < rank_count(); round++) {
    const vh_block_box region = regions[rank_ahead(round)];
    const vh_block_box box = with_halo ? box_grown(region, VH_HALO_BEFORE, VH_HALO_AFTER) : region;
    const block_list sent = blocks_in_box(blocks, &box);
    trade_blocks(post, sent, rank_ahead(round), rank_behind(round));
    free(sent.codes);
  }
}

size_t count_region_blocks(block_list held, const vh_block_box *regions) {
  block_list own = blocks_in_box(held, &regions[own_rank()]);
  for (int round = 1; round < rank_count(); round++) {
    const block_list sent = blocks_in_box(held, &regions[rank_ahead(round)]);
    size_t bytes = 0;
    uint64_t *codes = trade_arrays(rank_ahead(round), sent.codes, sent.count * sizeof *sent.codes,
                                   rank_behind(round), &bytes);
    unite_blocks(&own, (block_list){codes, bytes / sizeof *codes});
    free(codes), free(sent.codes);
  }
  free(own.codes);
  return own.count;
}
