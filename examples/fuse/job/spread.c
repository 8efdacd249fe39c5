#include "spread.h"

#include "base/console.h"
#include "base/text.h"
#include "cluster/exchange.h"
#include "cluster/ranks.h"
#include "cluster/regions.h"
#include "overflow.h"

#include <stdlib.h>
#include <string.h>

bool check_rank_options(const fuse_options *options, failure *why) {
  const char *refused = options->input.track    ? "--track"
                        : options->carve        ? "--carve"
                        : options->max_weight   ? "--max-weight"
                        : options->decay_frames ? "--decay"
                                                : NULL;
  if (rank_count() > 1 && (options->free_space || options->occupancy))
    return FAIL(why, "ranks do not exchange free space; leave out --free-space and --occupancy, or "
                     "run one process");
  return rank_count() == 1 || !refused ||
         FAIL(why,
              "%s depends on the order of frames, so ranks cannot share them; leave it out, or run "
              "one process",
              refused);
}

bool check_rank_grid(const fuse_job *job, failure *why) {
  vh_grid_options kept = {.struct_size = sizeof kept};
  if (rank_count() == 1 || !job->source) return true;
  if (!succeeded(vh_grid_get_options(job->grid, &kept), "query the grid", why)) return false;
  if (kept.carve || kept.max_weight < 65535)
    return FAIL(why,
                "--load %s: the grid carves or caps its weights, which depends on the order of "
                "frames, so ranks cannot share them; run one process",
                job->options->load);
  return !kept.free_space || !job->options->save ||
         FAIL(why,
              "--load %s: the grid records free space, which ranks do not exchange; leave "
              "--save out, or run one process",
              job->options->load);
}

bool take_frames(fuse_job *job, failure *why) {
  const size_t count = recording_frame_count(job->source);
  job->first_frame = count * own_rank() / rank_count();
  job->end_frame = count * (own_rank() + 1) / rank_count();
  return rank_count() == 1 || !recording_is_tracked(job->source) ||
         FAIL(
             why,
             "%s: has no poses, and tracking depends on the order of frames, so ranks cannot share "
             "it; give --poses, or run one process",
             input_name(job->options));
}

/* ---- One job ---- */

static uint64_t absorb(uint64_t hash, const void *bytes, size_t count) {
  for (size_t i = 0; i < count; i++) hash = (hash ^ ((const uint8_t *)bytes)[i]) * 0x100000001b3U;
  return hash;
}

/* The first rank whose hash is not rank 0's, or 0. */
static int first_to_differ(uint64_t hash) {
  size_t count = 0;
  uint64_t *hashes = gather_from_ranks(&hash, 1, sizeof hash, &count);
  size_t rank = 0;
  while (rank < count && hashes[rank] == hashes[0]) rank++;
  free(hashes);
  return rank < count ? (int)rank : 0;
}

bool check_same_arguments(char **argv, failure *why) {
  uint64_t hash = 1;
  for (char **word = argv + 1; *word; word++) {
    const char *rest = after_prefix(*word, "--device");
    if (!rest) rest = after_prefix(*word, "--memory");
    if (!rest)
      hash = absorb(hash, *word, strlen(*word) + 1);
    else if (!*rest && word[1])
      word++;
  }
  const int rank = first_to_differ(hash);
  return !rank ||
         FAIL(why,
              "rank %d has other arguments than rank 0, and only --device and --memory may "
              "differ; set VOXHASH_MPI=0 if each process has a job of its own",
              rank);
}

bool check_same_frames(const fuse_job *job, failure *why) {
  if (rank_count() == 1 || !job->source) return true;
  uint64_t hash = 1 + recording_has_color(job->source);
  for (size_t i = 0; i < recording_frame_count(job->source); i++) {
    const listed_frame *frame = recording_frame(job->source, i);
    hash = absorb(hash, frame->world_from_camera, sizeof frame->world_from_camera);
  }
  const int rank = first_to_differ(hash);
  return !rank || FAIL(why,
                       "%s: rank %d finds other frames or poses there than rank 0; every machine "
                       "needs the whole recording",
                       input_name(job->options), rank);
}

/* ---- The grid ---- */

static void gather_trajectory(trajectory *path) {
  waypoint *own = path->points;
  path->points = gather_from_ranks(own, path->count, sizeof *own, &path->count);
  path->capacity = path->count;
  free(own);
}

static bool send_to_owners(fuse_job *job, block_list held, failure *why) {
  job->regions = choose_regions(held);
  int64_t blocks = (int64_t)count_region_blocks(held, job->regions);
  double largest = (double)blocks;
  sum_over_ranks(&blocks, 1);
  greatest_over_ranks(&largest, 1);
  job->summary.blocks = (size_t)blocks, job->summary.largest_region_blocks = (size_t)largest;
  courier post = {job->grid, job->grid, .erases = true, .ok = true, why};
  scatter_blocks(&post, held, job->regions, false);
  return all_succeeded(post.ok, why);
}

bool settle_regions(fuse_job *job, failure *why) {
  if (rank_count() == 1) return true;
  console_status("exchanging blocks");
  if (job->options->trajectory || job->options->preview) gather_trajectory(&job->path);
  block_list held = {0};
  const bool ok = all_succeeded(list_blocks(job->grid, VH_BLOCKS_ALLOCATED, &held, why), why) &&
                  send_to_owners(job, held, why) && mend_overflow(job, held, why);
  free(held.codes);
  job->summary.grid_bytes_sent = bytes_sent();
  lap(job, STAGE_EXCHANGE);
  return ok;
}

bool fetch_halo(fuse_job *job, failure *why) {
  if (rank_count() == 1) return true;
  const uint64_t earlier = bytes_sent();
  block_list own = {0};
  courier post = {job->grid, job->grid, .why = why};
  post.ok = list_blocks(job->grid, VH_BLOCKS_OBSERVED, &own, why);
  scatter_blocks(&post, own, job->regions, true);
  free(own.codes);
  job->summary.halo_bytes_sent = bytes_sent() - earlier;
  const bool ok = all_succeeded(post.ok, why);
  lap(job, STAGE_EXCHANGE);
  return ok;
}

void total_summary(fuse_job *job) {
  run_summary *summary = &job->summary;
  int64_t sums[] = {(int64_t)summary->fused_frames,
                    (int64_t)summary->color_frames,
                    (int64_t)summary->grid_bytes_sent,
                    (int64_t)summary->halo_bytes_sent,
                    (int64_t)bytes_sent(),
                    (int64_t)summary->blocks_paged_out};
  sum_over_ranks(sums, sizeof sums / sizeof *sums);
  summary->fused_frames = (size_t)sums[0], summary->color_frames = (size_t)sums[1];
  summary->grid_bytes_sent = (uint64_t)sums[2], summary->halo_bytes_sent = (uint64_t)sums[3];
  summary->bytes_sent = (uint64_t)sums[4], summary->blocks_paged_out = (uint64_t)sums[5];
  double peak = (double)summary->peak_grid_bytes;
  greatest_over_ranks(&peak, 1);
  summary->peak_grid_bytes = (size_t)peak;
  summary->ranks = rank_count();
  summary->unusable_cores = own_share().unusable;
}
