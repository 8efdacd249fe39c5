/* Point clouds: their voxels, the voxels' neighbours, and means over each voxel. */
#include "maps.h"
#include "scenes.h"

#include <math.h>
#include <stdlib.h>

enum { FROM_POINTS = 1 };

static void activate(const row *r) {
  const voxels *cloud = kitchen_voxels(r->voxel_mm);
  vh_map *map = empty_map(r->keys, cloud->distinct.size, 0);
  vh_batch batch = {0};
  if (r->variant == FROM_POINTS)
    batch = (vh_batch){.points = on_device(kitchen_points()), .voxel_size_m = cloud->size_m};
  else
    batch.keys = on_device(cloud->keys);
  time_batch(map, batch, cloud->indices, reference_keys(&cloud->distinct));
  vh_map_destroy(map);
}

/* ---- Neighbours ---- */

enum { SORTED, UNSORTED };

typedef struct neighborhoods {
  const reference *map;
  int32_t (*centres)[3];
  size_t size; /* 6 or 27 */
} neighborhoods;

static void neighbor_index(const void *source, uint64_t entry, void *out) {
  static const int faces[6] = {4, 10, 12, 14, 16, 22}; /* their places among the 27 */
  const neighborhoods *around = source;
  const int32_t *centre = around->centres[entry / around->size];
  int place = around->size == 6 ? faces[entry % 6] : (int)(entry % 27);
  int32_t key[3] = {centre[0] + place % 3 - 1, centre[1] + place / 3 % 3 - 1,
                    centre[2] + place / 9 - 1};
  *(int32_t *)out = reference_find(around->map, key);
}

static void neighbors(const row *r) {
  const reference *distinct = &kitchen_voxels(r->voxel_mm)->distinct;
  sequence keys = reference_keys(distinct);
  vh_map *map = empty_map(r->keys, keys.count, 0);
  void *key_array = on_device(keys);
  must(vh_map_activate(map, key_array, keys.count, NULL, NULL));

  neighborhoods around = {distinct, on_host(shuffled(keys)), r->count};
  if (r->variant == SORTED) reference_sort(distinct, around.centres);
  upload(key_array, array_of(around.centres, keys.count, keys.bytes));
  sequence wanted = computed(neighbor_index, &around, keys.count * around.size, sizeof(int32_t));
  int32_t *indices = index_array(wanted.count);
  while (next_run()) {
    poison_indices(indices, wanted.count);
    TIMED(vh_map_find_neighbors(map, key_array, keys.count, NULL, around.size, indices));
    if (run_is_checked()) expect("the indices", indices, wanted);
  }
  vh_map_destroy(map);
}

/* ---- Means of three channels ---- */

/* Each row's three sums and its count. */
static double *plain_sums(sequence indices, sequence points, size_t rows) {
  double *sums = host_allocate(rows, sizeof(double[4]));
  for (size_t i = 0; i < points.count; i++) {
    int32_t index = 0;
    float point[4] = {0, 0, 0, 1};
    sequence_get(&indices, i, &index);
    sequence_get(&points, i, point);
    for (size_t channel = 0; channel < 4; channel++)
      sums[4 * (size_t)index + channel] += point[channel];
  }
  return sums;
}

static void expect_means(const float *means, const double *sums, size_t rows) {
  for (size_t i = 0; i < 3 * rows; i++) {
    const double *of_row = &sums[i / 3 * 4];
    double wanted = of_row[i % 3] / fmax(of_row[3], 1);
    if (!(fabs(means[i] - wanted) <= 3e-7 * fabs(wanted) + 1e-12))
      wrong("a mean of row %zu is %.9g, not %.9g", i / 3, means[i], wanted);
  }
}

static void time_means(sequence indices, sequence points, size_t rows) {
  size_t bytes = rows * points.bytes;
  double *sums = plain_sums(indices, points, rows);
  vh_map *map = full_map(&random_keys, rows, 0);
  vh_reduction reduction = {.struct_size = sizeof reduction,
                            .count = points.count,
                            .indices = on_device(indices),
                            .values = on_device(points),
                            .channels = 3,
                            .rows = rows,
                            .means = device_array(bytes)};
  while (next_run()) {
    poison(reduction.means, bytes);
    TIMED(vh_map_reduce(map, &reduction));
    if (run_is_checked()) expect_means(downloaded(reduction.means, bytes), sums, rows);
  }
  vh_map_destroy(map);
  free(sums);
}

static void reduce_kitchen(const row *r) {
  const voxels *cloud = kitchen_voxels(r->voxel_mm);
  time_means(cloud->indices, kitchen_points(), cloud->distinct.size);
}

static void random_point(const void *source, uint64_t ordinal, void *out) {
  (void)source;
  for (size_t axis = 0; axis < 3; axis++)
    ((float *)out)[axis] = (float)scramble(3 * ordinal + axis, 48) * 0x1p-48F;
}

/* Ten points to a row on average, in random order. */
static void reduce_random(const row *r) {
  size_t rows = r->count / 10;
  time_means(drawn(numbers(r->count), rows),
             computed(random_point, NULL, r->count, sizeof(float[3])), rows);
}

const row point_rows[] = {
    {"activate.kitchen.80mm", activate, KITCHEN(80)},
    {"activate.kitchen.20mm", activate, KITCHEN(20)},
    {"activate.kitchen.5mm", activate, KITCHEN(5)},
    {"neighbors27.kitchen.20mm", neighbors, .count = 27, KITCHEN(20)},
    {"neighbors27.kitchen.5mm", neighbors, .count = 27, KITCHEN(5)},
    {"more.neighbors6.kitchen.20mm", neighbors, .count = 6, KITCHEN(20)},
    {"more.neighbors6.kitchen.5mm", neighbors, .count = 6, KITCHEN(5)},
    {"more.neighbors27.unsorted.20mm", neighbors, .count = 27, .variant = UNSORTED, KITCHEN(20)},
    {"more.neighbors27.unsorted.5mm", neighbors, .count = 27, .variant = UNSORTED, KITCHEN(5)},
    {"more.voxelize.kitchen.20mm", activate, .variant = FROM_POINTS, KITCHEN(20)},
    {"more.voxelize.kitchen.5mm", activate, .variant = FROM_POINTS, KITCHEN(5)},
    {"more.reduce.kitchen.20mm", reduce_kitchen, KITCHEN(20)},
    {SIZED("more.reduce.random", reduce_random, 1e6)},
    {SIZED("more.reduce.random", reduce_random, 1e7)},
    {0}};
