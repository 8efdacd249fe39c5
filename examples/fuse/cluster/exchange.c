/* A parcel is 64-bit words: a count, the blocks' codes, and their sums without the words that are
 * zero. A rank that has failed sends parcels of no words. */
#include "exchange.h"

#include "base/status.h"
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

/* What a rank has yet to send: all for one rank, and then all for the next. */
typedef struct outbox {
  block_list blocks;
  const vh_block_box *boxes;
  size_t most; /* blocks in a parcel */
  int round;
  block_list addressed; /* to the rank of this round */
  size_t done;
} outbox;

static size_t parcels_to_expect(const outbox *mail) {
  int64_t *parcels = must_allocate(rank_count(), sizeof *parcels);
  for (int rank = 0; rank < rank_count(); rank++) {
    size_t count = 0;
    for (size_t i = 0; i < mail->blocks.count; i++)
      count += box_holds(&mail->boxes[rank], mail->blocks.codes[i]);
    parcels[rank] = (int64_t)((count + mail->most - 1) / mail->most);
  }
  sum_over_ranks(parcels, rank_count());
  const size_t own = (size_t)parcels[own_rank()];
  free(parcels);
  return own;
}

/* Returns false if nothing is left. */
static bool send_next(courier *post, outbox *mail, uint64_t *sums, uint64_t *parcel) {
  while (mail->done == mail->addressed.count) {
    if (mail->round == rank_count()) return false;
    free(mail->addressed.codes);
    mail->addressed = blocks_in_box(mail->blocks, &mail->boxes[rank_ahead(++mail->round)]);
    mail->done = 0;
  }
  const block_list batch = batch_of(mail->addressed, mail->done, mail->most);
  mail->done += batch.count;
  send_parcel(rank_ahead(mail->round), parcel, pack(post, batch, sums, parcel));
  return true;
}

/* Parcels are taken in whatever order they come, so no pair of ranks waits for another pair. The
 * count of them is a meeting of all ranks, which keeps one exchange's from the next one's. */
void send_blocks(courier *post, block_list blocks, const vh_block_box *boxes) {
  outbox mail = {blocks, boxes, blocks_in_batch(post->source, PARCEL_BYTES)};
  const size_t words = words_of(post, mail.most), room = mail.most + words + words / RUN + 3;
  uint64_t *sums = must_allocate(words + 2 * room, sizeof *sums);
  uint64_t *outgoing = sums + words, *incoming = outgoing + room;
  size_t expected = parcels_to_expect(&mail);
  if (expected) expect_parcel(incoming, room * sizeof *incoming);
  for (bool sending = send_next(post, &mail, sums, outgoing); sending || expected;) {
    const int bytes = await_parcel();
    if (bytes == PARCEL_SENT) {
      sending = send_next(post, &mail, sums, outgoing);
    } else {
      if (bytes) unpack(post, incoming, sums);
      if (--expected) expect_parcel(incoming, room * sizeof *incoming);
    }
  }
  free(mail.addressed.codes), free(sums);
}

void scatter_blocks(courier *post, block_list blocks, const vh_block_box *regions, bool with_halo) {
  vh_block_box *boxes = must_allocate(rank_count(), sizeof *boxes);
  for (int rank = 0; rank < rank_count(); rank++)
    if (rank != own_rank())
      boxes[rank] =
          with_halo ? box_grown(regions[rank], VH_HALO_BEFORE, VH_HALO_AFTER) : regions[rank];
  send_blocks(post, blocks, boxes);
  free(boxes);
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
