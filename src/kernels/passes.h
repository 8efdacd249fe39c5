/* The plain passes: those that every back end runs as a loop over independent elements.
 *
 * To add one, write `uint64_t vh_pass_NAME(const JOB *, size_t element)` and list it here. What the
 * elements return is summed into the launch's tally, if it has one. */
#ifndef VH_KERNELS_PASSES_H
#define VH_KERNELS_PASSES_H

#include "channel/points.h"
#include "channel/read.h"
#include "convert.h"
#include "esdf/read.h"
#include "esdf/surface.h"
#include "esdf/sweep.h"
#include "grid/changes.h"
#include "grid/group.h"
#include "grid/rules.h"
#include "map/erase.h"
#include "map/reduce.h"
#include "map/survey.h"
#include "map/values.h"
#include "mesh/mesh.h"
#include "mesh/pieces.h"
#include "paging/paging.h"
#include "raycast/query.h"
#include "raycast/raycast.h"
#include "scan/splat.h"
#include "space/carve.h"
#include "space/faces.h"
#include "space/hits.h"
#include "submap/resample.h"
#include "submap/sums.h"
#include "track/verdict.h"

/* X(name, job type, elements that are worth handing to a CPU thread) */
#define VH_SCALAR_PASSES(X)                                                                        \
  X(convert, vh_converting, 16)                                                                    \
  X(release, vh_erasure, 4096)                                                                     \
  X(unmark, vh_erasure, 8192)                                                                      \
  X(recount, vh_store, 65536)                                                                      \
  X(sweep, vh_store, 8192)                                                                         \
  X(wipe, vh_store, 65536)                                                                         \
  X(reenter, vh_store, 4096)                                                                       \
  X(scatter, vh_scatter, 256)                                                                      \
  X(scatter_words, vh_scatter, 2048)                                                               \
  X(gather, vh_gather, 4096)                                                                       \
  X(stand, vh_election, 8192)                                                                      \
  X(assign, vh_election, 4096)                                                                     \
  X(bounds, vh_survey, 512)                                                                        \
  X(extent, vh_survey, 65536)                                                                      \
  X(probe_lengths, vh_survey, 4096)                                                                \
  X(sample_keys, vh_key_sampling, VH_KEY_SAMPLES)                                                  \
  X(reduce_results, vh_reducer, 8192)                                                              \
  X(aim, vh_casting, 65536)                                                                        \
  X(splat, vh_casting, 512)                                                                        \
  X(pose, vh_posing, 1)                                                                            \
  X(order_saved, vh_packing, 1024)                                                                 \
  X(pack, vh_packing, 256)                                                                         \
  X(unpack, vh_packing, 32)                                                                        \
  X(list_keys, vh_packing, 16384)                                                                  \
  X(sums_get, vh_carrying, 64)                                                                     \
  X(sums_put, vh_carrying, 64)                                                                     \
  X(sums_check, vh_carrying, 64)                                                                   \
  X(doom, vh_carrying, 4096)                                                                       \
  X(cull, vh_culling, 16384)                                                                       \
  X(import_check, vh_foreign, 4)                                                                   \
  X(import_explain, vh_foreign, 1)                                                                 \
  X(merge_reach, vh_merging, 8192)                                                                 \
  X(merge_probe, vh_merging, 32)                                                                   \
  X(merge_add, vh_merging, 16)                                                                     \
  X(pack_rows, vh_row_packing, 16)                                                                 \
  X(open_outlook, vh_opening, 1)                                                                   \
  X(bound_outlook, vh_surveying, 1)                                                                \
  X(open_faces, vh_drawing, VH_MAX_FACES)                                                          \
  X(veto_frame, vh_surveying, 1)                                                                   \
  X(classify, vh_classifying, 4096)                                                                \
  X(cull_regions, vh_region_culling, 256)                                                          \
  X(count_absent, vh_region_merging, 4096)                                                         \
  X(merge_hits, vh_region_merging, 16384)                                                          \
  X(forget_hits, vh_forgetting, 4096)                                                              \
  X(decay_hits, vh_decaying, 16384)                                                                \
  X(merge_regions, vh_region_merging, 1024)                                                        \
  X(clear_cells, vh_clearing, 256)                                                                 \
  X(check_cells, vh_cells, 16)                                                                     \
  X(merge_cells, vh_cell_merging, 2048)                                                            \
  X(voxel_centers, vh_block_list, 16384)                                                           \
  X(stage, vh_staging, VH_GROUP_SHOTS)                                                             \
  X(tell, vh_telling, 1)                                                                           \
  X(stamp_changes, vh_stamping, 4096)                                                              \
  X(esdf_tell, vh_tile_list, 1)                                                                    \
  X(esdf_enlist, vh_tile_list, 16384)                                                              \
  X(esdf_requeue, vh_agenda, 16384)                                                                \
  X(esdf_cull, vh_tile_list, 65536)                                                                \
  X(esdf_notice, vh_surfacing, 16384)                                                              \
  X(esdf_read, vh_surfacing, 32)                                                                   \
  X(esdf_surface, vh_surfacing, 32)                                                                \
  X(esdf_sign, vh_surfacing, 16384)                                                                \
  X(esdf_spread, vh_sweeping, 256)                                                                 \
  X(esdf_query, vh_probing, 1024)                                                                  \
  X(esdf_slice, vh_probing, 256)                                                                   \
  X(esdf_survey, vh_tile_survey, 65536)                                                            \
  X(scan_open, vh_scan_opening, 1)                                                                 \
  X(scan_moments, vh_scanning, 2048)                                                               \
  X(scan_mark, vh_splatting, 2048)                                                                 \
  X(scan_tidy, vh_scanning, 8192)                                                                  \
  X(screen, vh_screening, 1)                                                                       \
  X(take_stock, vh_stocktaking, 16384)                                                             \
  X(weigh, vh_weighing, 256)                                                                       \
  X(unload, vh_unloading, 256)                                                                     \
  X(track_intake, vh_intake, 4096)                                                                 \
  X(track_halve, vh_halving, 16384)                                                                \
  X(track_facets, vh_pyramids, 8192)                                                               \
  X(track_adopt, vh_adoption, 1)                                                                   \
  X(mesh_signs, vh_mesher, 4096)                                                                   \
  X(mesh_count, vh_mesher, 64)                                                                     \
  X(mesh_sum, vh_mesher, 256)                                                                      \
  X(mesh_write, vh_mesher, 32)                                                                     \
  X(mark_changed, vh_marking, 16384)                                                               \
  X(spread_changes, vh_updating, 64)                                                               \
  X(piece_count, vh_mesher, 64)                                                                    \
  X(describe_pieces, vh_updating, 4096)                                                            \
  X(piece_write, vh_mesher, 32)                                                                    \
  X(settle_pieces, vh_updating, 16384)

/* Those that a CPU also has in its wider instructions, for their inner loops or their fma. */
#define VH_VECTOR_PASSES(X)                                                                        \
  X(sketch, vh_sketch, 8192)                                                                       \
  X(query, vh_querying, 1024)                                                                      \
  X(draw_points, vh_drawing, 4096)                                                                 \
  X(close_gaps, vh_drawing, 8192)                                                                  \
  X(fill_tiles, vh_outlook, 2048)                                                                  \
  X(widen_tiles, vh_widening, 4096)                                                                \
  X(list_regions, vh_surveying, 256)                                                               \
  X(choose_blocks, vh_surveying, 64)                                                               \
  X(note_pixels, vh_surveying, 512)                                                                \
  X(note_points, vh_point_noting, 4096)                                                            \
  X(import_resample, vh_resampling, 8)                                                             \
  X(sweep_space, vh_surveying, 128)                                                                \
  X(cap_weights, vh_capping, 512)                                                                  \
  X(decay, vh_decaying, 64)                                                                        \
  X(aim_samples, vh_painting, 16384)                                                               \
  X(add_samples, vh_painting, 256)                                                                 \
  X(pick_samples, vh_point_painting, 4096)                                                         \
  X(add_picks, vh_point_painting, 256)                                                             \
  X(read_channel, vh_channel_reading, 1024)                                                        \
  X(scan_bin, vh_scanning, 4096)                                                                   \
  X(scan_fit, vh_scanning, 1024)                                                                   \
  X(scan_splat, vh_splatting, 256)

#define VH_PASSES(X) VH_SCALAR_PASSES(X) VH_VECTOR_PASSES(X)

#define VH_PASS_ID(name, type, grain) VH_PASS_##name,
typedef enum vh_pass { VH_PASSES(VH_PASS_ID) VH_PASS_COUNT } vh_pass;

typedef struct vh_launch {
  size_t count;
  void *tally; /* a uint32_t or, if `wide_tally`, a uint64_t on the device; may be NULL */
  bool wide_tally;
  const uint32_t
      *gate; /* if not NULL, the pass runs only if this device word is above `gate_above` */
  uint32_t gate_above;
} vh_launch;

VH_INLINE bool vh_launch_is_open(const vh_launch *launch) {
  return !launch->gate || *launch->gate > launch->gate_above;
}

VH_INLINE void vh_launch_tally(const vh_launch *launch, uint64_t sum) {
  if (!launch->tally || !sum) return;
  if (launch->wide_tally)
    vh_atomic_add64((uint64_t *)launch->tally, sum);
  else
    vh_atomic_add((uint32_t *)launch->tally, (uint32_t)sum);
}

#endif
