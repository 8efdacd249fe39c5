/* Importing: the caller's blocks are checked, become a grid on the CPU, and that is merged. */
#include <float.h>
#include <stdlib.h>
#include <voxhash/submap.h>

#include "host/scene/scene.h"
#include "resample.h"

/* Running means in float drift a little past the range of their samples. */
#define DRIFT 1.01f

enum { KEYS, TSDF, WEIGHTS, COLORS, ARRAYS };

/* What an import holds, all on the host. */
typedef struct importer {
  vh_foreign source;
  void *copies[ARRAYS]; /* of device arrays */
  vh_context *cpu;
  vh_map *places, *reached;
  vh_grid *converted;
} importer;

static size_t voxels_in_block(const vh_tsdf_blocks *arrays) {
  const size_t side = (size_t)arrays->block_side;
  return side * side * side;
}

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

/* ---- Bringing the arrays to the host ---- */

static const void *on_host(vh_call *call, const void *array, size_t count, size_t element_bytes,
                           const char *name, void **copy) {
  if (!array || !count || !vh_call_ok(call)) return array;
  const bool is_host = vh_call_must_stage(call, array, element_bytes, name);
  if (is_host || call->context->device == VH_DEVICE_CPU) return array;
  *copy = calloc(count, element_bytes);
  if (!*copy) vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for a copy of `%s`", name);
  vh_call_copy_and_wait(call, *copy, array, count * element_bytes);
  return *copy;
}

static size_t bytes_of(vh_attribute_type type) { return type == VH_ATTRIBUTE_UINT16 ? 2 : 4; }

static vh_status bring(vh_context *context, vh_tsdf_blocks *a, void **copies) {
  const size_t voxels = a->count * voxels_in_block(a);
  vh_call call;
  vh_call_begin(&call, context);
  vh_call_refuse_capture(&call, "an import");
  a->keys = on_host(&call, a->keys, 3 * a->count, sizeof *a->keys, "keys", copies + KEYS);
  a->tsdf = on_host(&call, a->tsdf, voxels, sizeof *a->tsdf, "tsdf", copies + TSDF);
  a->weights =
      on_host(&call, a->weights, voxels, bytes_of(a->weight_type), "weights", copies + WEIGHTS);
  a->colors =
      on_host(&call, a->colors, 3 * voxels, bytes_of(a->color_type), "colors", copies + COLORS);
  vh_call_wait(&call); /* the stream may still be writing pinned host arrays */
  return vh_call_end(&call);
}

/* ---- Checking them ---- */

#define BLOCK_NAMED "block (%d, %d, %d)"

/* Sets `observed`. The comparisons are written so that a NaN fails them. */
static vh_status check_voxel(const vh_tsdf_blocks *arrays, const int32_t *key, size_t place,
                             bool *observed) {
  const float weight = vh_attribute_at(arrays->weights, arrays->weight_type, place);
  *observed = weight != 0;
  if (!*observed) return VH_OK;
  VH_REQUIRE(weight > 0 && weight <= FLT_MAX,
             BLOCK_NAMED " has a weight of %g; give finite weights of 0 or more", key[0], key[1],
             key[2], weight);
  VH_REQUIRE(fabsf(arrays->tsdf[place]) <= DRIFT,
             BLOCK_NAMED " has a tsdf of %g; give distances over the truncation, from -1 to 1",
             key[0], key[1], key[2], arrays->tsdf[place]);
  for (size_t c = 0; arrays->colors && c < 3; c++) {
    const float color = vh_attribute_at(arrays->colors, arrays->color_type, 3 * place + c);
    VH_REQUIRE(color >= 0 && color <= 255 * DRIFT,
               BLOCK_NAMED " has a colour of %g; give colours from 0 to 255", key[0], key[1],
               key[2], color);
  }
  return VH_OK;
}

/* Checks a block, and finds the box of its observed voxels. Without any, `low` is above `high`. */
static vh_status check_block(const vh_tsdf_blocks *arrays, size_t block, int32_t *low,
                             int32_t *high) {
  const int32_t side = arrays->block_side, *key = arrays->keys + 3 * block;
  const int64_t limit = (int64_t)VH_BLOCK_KEY_LIMIT * VH_BLOCK_SIDE;
  for (int a = 0; a < 3; a++) {
    VH_REQUIRE((int64_t)key[a] * side > -limit && ((int64_t)key[a] + 1) * side <= limit,
               BLOCK_NAMED " is over %d voxels from the origin; shift the keys", key[0], key[1],
               key[2], (int)limit);
    low[a] = side, high[a] = -1;
  }
  size_t place = block * voxels_in_block(arrays);
  int32_t at[3];
  for (at[2] = 0; at[2] < side; at[2]++)
    for (at[1] = 0; at[1] < side; at[1]++)
      for (at[0] = 0; at[0] < side; at[0]++, place++) {
        bool observed = false;
        VH_TRY(check_voxel(arrays, key, place, &observed));
        for (int a = 0; observed && a < 3; a++)
          low[a] = VH_MIN(low[a], at[a]), high[a] = VH_MAX(high[a], at[a]);
      }
  return VH_OK;
}

/* Checks a block, enters its place, and enters those of our blocks that can gain from it. */
static vh_status enter_block(importer *job, size_t block) {
  enum { MOST_ALONG = VH_MAX_IMPORT_SIDE / VH_BLOCK_SIDE + 1 };
  const vh_tsdf_blocks *arrays = &job->source.arrays;
  const int32_t *key = arrays->keys + 3 * block;
  int32_t low[3], high[3], keys[MOST_ALONG * MOST_ALONG * MOST_ALONG][3];
  bool is_new = false;
  VH_TRY(check_block(arrays, block, low, high));
  VH_TRY(vh_map_activate(job->places, key, 1, NULL, &is_new));
  VH_REQUIRE(is_new, BLOCK_NAMED " is given twice; pass only the blocks at the active indices",
             key[0], key[1], key[2]);
  if (high[0] < 0) return VH_OK;
  for (int a = 0; a < 3; a++) {
    const int32_t first = key[a] * arrays->block_side;
    low[a] =
        vh_divide_down(first + low[a] - (arrays->lattice == VH_LATTICE_CORNERS), VH_BLOCK_SIDE);
    high[a] = vh_divide_down(first + high[a], VH_BLOCK_SIDE);
  }
  size_t count = 0;
  for (int32_t z = low[2]; z <= high[2]; z++)
    for (int32_t y = low[1]; y <= high[1]; y++)
      for (int32_t x = low[0]; x <= high[0]; x++, count++)
        keys[count][0] = x, keys[count][1] = y, keys[count][2] = z;
  return vh_map_activate(job->reached, keys, count, NULL, NULL);
}

/* ---- Converting them ---- */

static vh_status convert(importer *job) {
  const vh_tsdf_blocks *arrays = &job->source.arrays;
  VH_TRY(vh_map_create(job->cpu, NULL, &job->places));
  VH_TRY(vh_map_create(job->cpu, NULL, &job->reached));
  for (size_t block = 0; block < arrays->count; block++) VH_TRY(enter_block(job, block));
  job->source.places = job->places;

  size_t count = 0;
  VH_TRY(vh_map_size(job->reached, &count));
  const vh_grid_options options = {.struct_size = sizeof options,
                                   .truncation_voxels = arrays->truncation_voxels,
                                   .depth_only = !arrays->colors,
                                   .capacity = VH_MAX(count, 1)};
  VH_TRY(vh_grid_create(job->cpu, arrays->voxel_size_m, &options, &job->converted));
  VH_TRY(vh_map_activate(job->converted->map, vh_map_keys(job->reached), count, NULL, NULL));
  const vh_blocks ours = vh_blocks_of(job->converted);
  int index; /* as OpenMP 2 wants it */
#pragma omp parallel for schedule(dynamic, 16) num_threads(job->cpu->threads) if (count > 16)
  for (index = 0; index < (int)count; index++) {
    const size_t first = (size_t)index * VH_BLOCK_VOXELS;
    vh_resample_block(&job->source, vh_key_at(&ours, (size_t)index), ours.shapes + first,
                      ours.tints ? ours.tints + first : NULL);
  }
  return VH_OK;
}

vh_status vh_grid_import(vh_grid *grid, const vh_tsdf_blocks *blocks) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(blocks);
  importer job = {0};
  vh_tsdf_blocks *arrays = &job.source.arrays;
  VH_TRY(VH_READ_STRUCT(vh_tsdf_blocks, arrays, blocks));
  VH_TRY(complete(arrays));
  /* Open3D keeps its size as a float. Far from the origin that would pass for another lattice. */
  if ((float)arrays->voxel_size_m == (float)grid->voxel_size_m)
    arrays->voxel_size_m = grid->voxel_size_m;

  vh_context *context = grid->map->context;
  const vh_context_options cpu = {.struct_size = sizeof cpu,
                                  .device = VH_DEVICE_CPU,
                                  .allocator = VH_ALLOCATOR_PLAIN,
                                  .threads = context->threads};
  vh_status status = bring(context, arrays, job.copies);
  if (status == VH_OK) status = vh_context_create(&cpu, &job.cpu);
  if (status == VH_OK) status = convert(&job);
  for (int i = 0; i < ARRAYS; i++) free(job.copies[i]);
  if (status == VH_OK) status = vh_grid_merge(grid, job.converted, NULL);
  vh_grid_destroy(job.converted);
  vh_map_destroy(job.places);
  vh_map_destroy(job.reached);
  vh_context_destroy(job.cpu);
  return status;
}
