/* A libFuzzer target for vh_map_load and vh_grid_load. A file must be refused, or give a map that
 * finds its keys, or a grid that meshes and merges.
 *
 *   cmake -B build-fuzz -DCMAKE_C_COMPILER=clang -DVOXHASH_CUDA=OFF -DVOXHASH_TESTS=ON \
 *         -DVOXHASH_FUZZ=ON -DVOXHASH_SANITIZE=address,undefined
 *   cmake --build build-fuzz --target voxhash-fuzz-load
 *   mkdir build-fuzz/corpus
 *   build-fuzz/bin/voxhash-fuzz-load -max_total_time=60 build-fuzz/corpus tests/fixtures
 */
#include "support/checksum.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>
#include <voxhash/map_device.cuh>
#include <voxhash/voxhash.h>

#define REQUIRE(condition)                                                                         \
  ((condition) ? (void)0 : (fprintf(stderr, "%s: %s\n", #condition, vh_last_error()), abort()))

enum { GRID_HEADER_BYTES = 48, HEADER_BYTES = 96, ANNEX_END = 192, MOST_BYTES = 1 << 16 };

static vh_context *context;
static FILE *file;
static char file_name[32];

static void check_usable(vh_map *map) {
  vh_map_view view;
  size_t size = 0, active = 0;
  REQUIRE(vh_map_get_view(map, &view) == VH_OK && vh_map_size(map, &size) == VH_OK);
  for (int32_t index = 0; index < (int32_t)vh_map_capacity(map); index++) {
    if (!vh_view_is_active(&view, index)) continue;
    REQUIRE(vh_view_find(&view, vh_view_key(&view, index)) == index);
    active++;
  }
  REQUIRE(active == size);
  const int64_t key[VH_MAP_MAX_DIMS] = {1};
  vh_status status = vh_map_activate(map, key, 1, NULL, NULL);
  REQUIRE(status == VH_OK || status == VH_ERROR_OUT_OF_MEMORY);
}

static bool discard(void *user, const void *bytes, size_t count) {
  (void)user, (void)bytes, (void)count;
  return true;
}

/* Merging free space takes twenty times as long as all the rest, so only some inputs do it. */
static void load_grid(bool merges_space) {
  vh_grid_options options = {sizeof options, .capacity = 1, .free_space_capacity = 1};
  vh_grid *grid = NULL;
  vh_status status = vh_grid_load(context, file_name, &options, &grid);
  /* An empty grid may have channels of any size. */
  REQUIRE(grid ? status == VH_OK : status == VH_ERROR_FORMAT || status == VH_ERROR_OUT_OF_MEMORY);
  if (!grid) return;
  vh_mesh *mesh = NULL;
  REQUIRE(vh_grid_get_options(grid, &options) == VH_OK);
  if (merges_space || !options.free_space) REQUIRE(vh_grid_merge(grid, grid, NULL) == VH_OK);
  REQUIRE(vh_grid_extract_mesh(grid, NULL, &mesh) == VH_OK);
  for (size_t i = 0; i < 3 * mesh->triangle_count; i++)
    REQUIRE((size_t)mesh->triangles[i] < mesh->vertex_count);
  for (size_t i = 0; i < 3 * mesh->vertex_count; i++)
    REQUIRE(isfinite(mesh->positions[i]) && isfinite(mesh->normals[i]));
  for (int c = 0; c < (int)options.channel_count && mesh->vertex_count; c++) {
    static float features[VH_MAX_CHANNEL_SIZE];
    const vh_channel_values values = {sizeof values, c, .features = features};
    REQUIRE(vh_grid_query_channel(grid, mesh->positions, 1, &values) == VH_OK);
    REQUIRE(isfinite(features[0]));
  }
  vh_mesh_destroy(mesh);
  /* Saving checks that no sum has become impossible. */
  REQUIRE(vh_grid_decay(grid, 0.7) == VH_OK && vh_grid_serialize(grid, discard, NULL) == VH_OK);
  vh_grid_destroy(grid);
}

static size_t bytes_in_use(void) {
  vh_context_info info = {.struct_size = sizeof info};
  REQUIRE(vh_context_get_info(context, &info) == VH_OK);
  return info.bytes_in_use;
}

static void load(const uint8_t *data, size_t bytes) {
  REQUIRE(!ftruncate(fileno(file), (off_t)bytes));
  REQUIRE(pwrite(fileno(file), data, bytes, 0) == (ssize_t)bytes);
  size_t held = bytes_in_use();
  vh_map *map = NULL;
  vh_status status = vh_map_load(context, file_name, NULL, &map);
  /* An empty map may have values of any size, and room is taken for one of each. */
  REQUIRE(status == VH_OK || status == VH_ERROR_FORMAT || status == VH_ERROR_OUT_OF_MEMORY);
  REQUIRE((status == VH_OK) == (map != NULL));
  if (map) check_usable(map);
  vh_map_destroy(map);
  load_grid(bytes && data[bytes - 1] % 32 == 0); /* a byte of the checksum */
  REQUIRE(bytes_in_use() == held);
}

static uint64_t stated_grid_length(const uint32_t *words) {
  uint64_t record_bytes = 16 + words[3] * (uint64_t)4096;
  if (words[2] < 2) return GRID_HEADER_BYTES + words[8] * record_bytes + 4;
  for (const uint32_t *channel = words + 16; channel < words + 48 && channel[1]; channel += 4) {
    const uint64_t across = 8 / VH_MAX(channel[0] >> 16, 1), size = channel[1];
    record_bytes +=
        across * across * across * (2 + (channel[0] & 1 ? 4 * size : (size + 3) / 4 * 8));
  }
  const uint64_t region_bytes = 12 + (words[2] < 3 ? 4096 : 8192);
  return ANNEX_END + words[14] * region_bytes + words[8] * record_bytes + 4;
}

/* The length that the header calls for, which few mutations would hit by chance. */
static uint64_t stated_length(const uint8_t *data, size_t bytes) {
  uint32_t words[ANNEX_END / 4] = {0};
  memcpy(words, data, VH_MIN(bytes, sizeof words));
  if (!memcmp(data, "VOXGRID", 7)) return stated_grid_length(words);
  uint64_t rows = words[6], row_bytes = (uint64_t)words[3] * words[4];
  for (size_t b = 0; b < VH_MAP_MAX_BUFFERS; b++) row_bytes += words[8 + b];
  return HEADER_BYTES + (rows + 31) / 32 * 4 + rows * row_bytes + 4;
}

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t bytes) {
  static uint8_t repaired[MOST_BYTES];
  if (!context) {
    vh_context_options options = {sizeof options, VH_DEVICE_CPU, .threads = 1,
                                  .memory_limit_bytes = 16 << 20};
    file = tmpfile();
    REQUIRE(file && vh_context_create(&options, &context) == VH_OK);
    snprintf(file_name, sizeof file_name, "/dev/fd/%d", fileno(file));
  }
  load(data, bytes);
  if (bytes < HEADER_BYTES) return 0;
  uint64_t length = stated_length(data, bytes);
  if (length < HEADER_BYTES || length > MOST_BYTES) length = VH_MIN(bytes, MOST_BYTES);
  memset(repaired, 0, length);
  memcpy(repaired, data, VH_MIN(bytes, length));
  repair_checksum(repaired, length);
  load(repaired, length);
  return 0;
}
