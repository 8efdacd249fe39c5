/* Importing: the caller's blocks are checked, become a grid of their own, and that is merged. */
#include <voxhash/submap.h>

#include "host/grid/blocks.h"
#include "host/paging/paging.h"
#include "host/scene/scene.h"

/* Each has a vh_resampler of 57 KB on a GPU. */
#define MOST_WORKERS 2048

static vh_status complete(vh_tsdf_blocks *arrays) {
  if (!arrays->block_side) arrays->block_side = 16;
  if (arrays->truncation_voxels == 0) arrays->truncation_voxels = 8;
  VH_REQUIRE(arrays->block_side >= 1 && arrays->block_side <= VH_MAX_IMPORT_SIDE,
             "`block_side` is %d; give 1 to %d voxels", arrays->block_side, VH_MAX_IMPORT_SIDE);
  VH_REQUIRE(arrays->count <= VH_MAP_MAX_COUNT, "`count` is %zu blocks; the most is %d",
             arrays->count, VH_MAP_MAX_COUNT);
  VH_REQUIRE((unsigned)arrays->lattice <= VH_LATTICE_CENTERS,
             "`lattice` is %d; give VH_LATTICE_CORNERS or VH_LATTICE_CENTERS", arrays->lattice);
  VH_REQUIRE((unsigned)arrays->weight_type <= VH_ATTRIBUTE_UINT16 &&
                 (unsigned)arrays->color_type <= VH_ATTRIBUTE_UINT16,
             "`weight_type` is %d and `color_type` %d; give VH_ATTRIBUTE_FLOAT32 or _UINT16",
             arrays->weight_type, arrays->color_type);
  VH_REQUIRE(!arrays->count || (arrays->keys && arrays->tsdf && arrays->weights),
             "`keys`, `tsdf` or `weights` is NULL; only `colors` may be");
  return vh_grid_complete_options(
      arrays->voxel_size_m, &(vh_grid_options){.truncation_voxels = arrays->truncation_voxels});
}

static const void *bring_attribute(vh_call *call, const void *array, size_t count,
                                   vh_attribute_type type, const char *name) {
  const size_t bytes = type == VH_ATTRIBUTE_UINT16 ? 2 : 4;
  return vh_call_input(call, array, count * bytes, bytes, name);
}

static void bring(vh_call *call, vh_tsdf_blocks *a) {
  const size_t voxels = a->count * vh_foreign_voxels(a);
  a->keys = vh_call_input(call, a->keys, a->count * sizeof(int32_t[3]), 4, "keys");
  a->tsdf = bring_attribute(call, a->tsdf, voxels, VH_ATTRIBUTE_FLOAT32, "tsdf");
  a->weights = bring_attribute(call, a->weights, voxels, a->weight_type, "weights");
  a->colors = bring_attribute(call, a->colors, 3 * voxels, a->color_type, "colors");
}

/* A set of `count` keys, of which about `distinct` differ. They take indices in their order. */
static vh_map *set_of(vh_call *call, const int32_t *keys, const bool *mask, size_t count,
                      size_t distinct) {
  vh_map_options options = {.struct_size = sizeof options, .capacity = distinct};
  if (vh_call_ok(call)) call->status = vh_map_complete_options(&options);
  vh_map *set = vh_call_ok(call) ? vh_map_new(call, &options) : NULL;
  for (size_t at = 0; at < count && vh_call_ok(call); at += VH_MAP_MAX_COUNT)
    vh_add_keys(call, set, keys + 3 * at, mask ? mask + at : NULL,
                VH_MIN(count - at, VH_MAP_MAX_COUNT));
  return set;
}

static void explain(vh_call *call, const vh_foreign *source) {
  static const char *const cures[][2] = {
      [VH_FLAW_WEIGHT] = {"weight", "finite weights of 0 or more"},
      [VH_FLAW_TSDF] = {"tsdf", "distances over the truncation, from -1 to 1"},
      [VH_FLAW_COLOR] = {"colour", "colours from 0 to 255"}};
  vh_finding found;
  vh_call_run(call, VH_PASS_import_explain, source, 1);
  if (!vh_call_copy_and_wait(call, &found, source->finding, sizeof found) || !found.flaw) return;
  char why[128];
  if (found.flaw == VH_FLAW_TOO_FAR)
    snprintf(why, sizeof why, "is over %d voxels from the origin; shift the keys",
             VH_BLOCK_KEY_LIMIT * VH_BLOCK_SIDE);
  else if (found.flaw == VH_FLAW_REPEAT)
    snprintf(why, sizeof why, "is given twice; pass only the blocks at the active indices");
  else
    snprintf(why, sizeof why, "has a %s of %g; give %s", cures[found.flaw][0], found.value,
             cures[found.flaw][1]);
  vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT, "block (%d, %d, %d) %s", found.key[0], found.key[1],
               found.key[2], why);
}

/* Checks the source, and returns the set of our blocks that can gain from it. */
static vh_map *check(vh_call *call, vh_foreign *source) {
  const size_t count = source->arrays.count;
  const size_t along = VH_DIV_UP((size_t)source->arrays.block_side, VH_BLOCK_SIDE);
  source->reach = (uint32_t)along + 1;
  const size_t named = count * source->reach * source->reach * source->reach;
  source->finding = vh_call_temporary(call, sizeof *source->finding);
  source->keys = vh_call_temporary(call, named * sizeof(int32_t[3]));
  source->mask = vh_call_temporary(call, named);
  vh_call_fill(call, source->finding, 0xff, sizeof *source->finding);
  vh_call_run_lanes(call, VH_PASS_import_check, source, count);
  explain(call, source);
  const size_t voxels = count * vh_foreign_voxels(&source->arrays);
  return set_of(call, source->keys, source->mask, named,
                VH_MIN(VH_DIV_UP(2 * voxels, VH_BLOCK_VOXELS), VH_MAP_MAX_COUNT));
}

/* Returns a grid of the source's voxels, or NULL. */
static vh_grid *resample(vh_call *call, const vh_foreign *source, const vh_map *reached) {
  if (!vh_call_ok(call)) return NULL;
  const uint32_t count = vh_map_census(call, reached).size;
  const vh_grid_options options = {.struct_size = sizeof options,
                                   .truncation_voxels = source->arrays.truncation_voxels,
                                   .depth_only = !source->arrays.colors,
                                   .capacity = VH_MAX(count, 1)};
  vh_grid *made = NULL;
  if (vh_call_ok(call))
    call->status = vh_grid_create(call->context, source->arrays.voxel_size_m, &options, &made);
  if (!made) return NULL;
  vh_add_keys(call, made->map, vh_map_keys(reached), NULL, count);
  vh_resampling job = {*source, vh_blocks_of(made), NULL, count, count};
  if (call->context->device != VH_DEVICE_CPU) {
    job.workers = VH_MIN(count, MOST_WORKERS);
    job.scratch = vh_call_temporary(call, job.workers * sizeof *job.scratch);
  }
  vh_call_run_lanes(call, VH_PASS_import_resample, &job, job.workers);
  return made;
}

static vh_grid *convert(vh_call *call, vh_tsdf_blocks arrays) {
  bring(call, &arrays);
  vh_map *places = set_of(call, arrays.keys, NULL, arrays.count, arrays.count);
  vh_map *reached = NULL;
  vh_grid *made = NULL;
  if (vh_call_ok(call)) {
    vh_foreign source = {arrays, {places->storage.store}};
    reached = check(call, &source);
    made = resample(call, &source, reached);
  }
  vh_map_delete(call, reached);
  vh_map_delete(call, places);
  return made;
}

vh_status vh_grid_import(vh_grid *grid, const vh_tsdf_blocks *blocks) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(blocks);
  vh_tsdf_blocks arrays;
  VH_TRY(VH_READ_STRUCT(vh_tsdf_blocks, &arrays, blocks));
  VH_TRY(complete(&arrays));
  /* Open3D keeps its size as a float. Far from the origin that would pass for another lattice. */
  if ((float)arrays.voxel_size_m == (float)grid->voxel_size_m)
    arrays.voxel_size_m = grid->voxel_size_m;
  VH_USE_WHOLE(grid, VH_WRITES);
  vh_call call;
  vh_call_begin(&call, grid->context);
  vh_call_refuse_capture(&call, "an import");
  vh_grid *converted = convert(&call, arrays);
  vh_status status = vh_call_end(&call);
  if (status == VH_OK) status = vh_grid_merge(grid, converted, NULL);
  vh_grid_destroy(converted);
  return status;
}
