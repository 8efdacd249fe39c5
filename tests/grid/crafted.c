#include "crafted.h"

#include "support/checksum.h"

static rng rng_at(uint64_t seed, int32_t x, int32_t y, int32_t z) {
  return (rng){scramble(scramble(scramble(seed + (uint32_t)x) + (uint32_t)y) + (uint32_t)z)};
}

void noise_rule(const void *argument, const int32_t *voxel, uint32_t fields[FIELDS]) {
  const noise *n = argument;
  rng of_block = rng_at(~n->seed, voxel[0] >> 3, voxel[1] >> 3, voxel[2] >> 3);
  rng r = rng_at(n->seed, voxel[0], voxel[1], voxel[2]);
  if (random_below(&of_block, 5) < 2 || !random_below(&r, 12)) return;
  fields[SAMPLES] = 1 + (uint32_t)random_below(&r, n->most_samples);
  fields[DISTANCE_SUM] = (uint32_t)random_below(&r, 254 * fields[SAMPLES] + 1);
  fields[COLOR_SAMPLES] = (uint32_t)random_below(&r, fields[SAMPLES] + 1);
  for (int f = RED_SUM; f <= BLUE_SUM; f++)
    fields[f] = (uint32_t)random_below(&r, 255 * fields[COLOR_SAMPLES] + 1);
}

static void append(blob *file, const void *data, size_t count) {
  memcpy(file->data + file->count, data, count);
  file->count += count;
}

/* Returns whether the block holds anything. */
static bool append_block(blob *file, const recipe *r, const int32_t *key) {
  uint64_t words[2][VH_BLOCK_VOXELS], any = 0;
  for (int i = 0; i < VH_BLOCK_VOXELS; i++) {
    const int32_t voxel[3] = {8 * key[0] + i % 8, 8 * key[1] + i / 8 % 8, 8 * key[2] + i / 64};
    uint32_t f[FIELDS] = {0};
    r->rule(r->argument, voxel, f);
    const uint64_t red = r->depth_only ? 0 : f[RED_SUM];
    any |= words[0][i] = f[DISTANCE_SUM] | (uint64_t)f[SAMPLES] << 24 | red << 40;
    words[1][i] = f[GREEN_SUM] | (uint64_t)f[BLUE_SUM] << 24 | (uint64_t)f[COLOR_SAMPLES] << 48;
  }
  if (!any) return false;
  append(file, key, RECORD_KEY_BYTES);
  append(file, words, r->depth_only ? sizeof words[0] : sizeof words);
  return true;
}

blob crafted_file(const recipe *r) {
  size_t most = 1;
  for (int a = 0; a < 3; a++) most *= (size_t)(r->last[a] - r->first[a] + 1);
  blob file = {allocate(most + 1, RECORD_KEY_BYTES + 16 * VH_BLOCK_VOXELS), 0};
  append(&file, "VOXGRID\n", 8);
  append(&file, (const uint32_t[]){1, r->depth_only ? 1 : 2}, 8);
  append(&file, (const double[]){r->voxel_size_m, r->truncation_voxels}, 16);
  file.count = FILE_HEADER_BYTES;
  uint64_t blocks = 0;
  for (int32_t z = r->first[2]; z <= r->last[2]; z++)
    for (int32_t y = r->first[1]; y <= r->last[1]; y++)
      for (int32_t x = r->first[0]; x <= r->last[0]; x++)
        blocks += append_block(&file, r, (const int32_t[]){x, y, z, 0});
  memcpy(file.data + 32, &blocks, sizeof blocks);
  file.count += 4;
  repair_checksum(file.data, file.count);
  return file;
}

blob saved_grid(const vh_grid *grid) {
  const path name = temporary_path("saved.vhg");
  blob file;
  OK(vh_grid_save(grid, name.text));
  file.data = read_file(name.text, &file.count);
  CHECK_EQUAL(remove(name.text), 0);
  return file;
}

vh_status load_bytes(vh_context *context, blob file, vh_grid_options options, vh_grid **grid) {
  const path name = temporary_path("loaded.vhg");
  write_file(name.text, file.data, file.count);
  options.struct_size = sizeof options;
  const vh_status status = vh_grid_load(context, name.text, &options, grid);
  CHECK_EQUAL(remove(name.text), 0);
  CHECK_EQUAL(*grid != NULL, status == VH_OK);
  return status;
}

vh_grid *crafted_grid(vh_context *context, const recipe *r) {
  const blob file = crafted_file(r);
  vh_grid *grid = NULL;
  OK(load_bytes(context, file, (vh_grid_options){.capacity = 1}, &grid));
  free(file.data);
  return grid;
}

void check_saves_as(const vh_grid *grid, blob want) {
  const blob got = saved_grid(grid);
  CHECK_EQUAL(got.count, want.count);
  CHECK_ROWS("the file's bytes", got.data, want.data, got.count, 1);
  free(got.data), free(want.data);
}
