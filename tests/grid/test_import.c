/* Importing running means, from fields whose truth is known. */
#include "mesh.h"
#include "voxels.h"

#define SIZE_M 0.02
enum { TRUNCATION = 8, REACH = 20 }; /* the fields are observed within REACH voxels of the origin */

/* What a field holds at a point, which is in voxels. */
typedef struct reading {
  double distance, weight;
} reading;
typedef reading field(vec at);

static const vec tilt = {0.48, 0.6, 0.64};
static double color_at(vec at, int channel) { return 120 + 5 * (&at.x)[channel]; }

/* Seen unevenly, with a hole, and only a little way behind the surface. */
static reading ragged_plane(vec at) {
  const double distance = dot(at, tilt) - 0.3;
  const bool seen = length(at) < REACH && length(minus(at, (vec){8, -6, 0})) > 3 && distance > -2;
  return (reading){distance, seen ? 100 + 100 * floor(fabs(at.x) / 5) : 0};
}

/* A sheet, a wire and a speck, each barely behind the surface and beside a border of blocks. */
static reading thin_parts(vec at) {
  const bool inside = at.z == -8 || (at.y == 7 && at.z == 0) || (!at.x && !at.y && at.z == 8);
  return (reading){inside ? -0.01 : 2, length(at) < REACH};
}

static void put(const void *array, vh_attribute_type type, size_t at, double value) {
  if (type == VH_ATTRIBUTE_UINT16)
    ((uint16_t *)array)[at] = (uint16_t)value;
  else
    ((float *)array)[at] = (float)value;
}

/* Fills in the arrays that `shape` describes. Unobserved voxels hold rubbish. */
static vh_tsdf_blocks sampled(field *read, vh_tsdf_blocks shape) {
  const int side = shape.block_side ? shape.block_side : 16, half = REACH / side + 1;
  const size_t voxels = (size_t)side * (size_t)side * (size_t)side, along = 2 * (size_t)half;
  const double offset = shape.lattice == VH_LATTICE_CENTERS ? 0.5 : 0;
  shape.struct_size = sizeof shape, shape.voxel_size_m = (float)SIZE_M;
  shape.count = along * along * along;
  int32_t *keys = allocate(shape.count, sizeof(int32_t[3]));
  float *tsdf = allocate(shape.count * voxels, sizeof *tsdf);
  shape.keys = keys, shape.tsdf = tsdf;
  shape.weights = allocate(shape.count * voxels, sizeof(float));
  shape.colors = allocate(shape.count * voxels, sizeof(float[3]));
  for (size_t i = 0; i < shape.count * voxels; i++) {
    vec at;
    size_t number = i / voxels, voxel = i % voxels;
    for (size_t a = 0; a < 3; a++, number /= along, voxel /= (size_t)side) {
      const int32_t key = keys[3 * (i / voxels) + a] = half - 1 - (int32_t)(number % along);
      (&at.x)[a] = key * side + (int)(voxel % (size_t)side) + offset;
    }
    const reading r = read(at);
    tsdf[i] = r.weight ? (float)fmin(r.distance / TRUNCATION, 1) : NAN;
    put(shape.weights, shape.weight_type, i, r.weight);
    for (int c = 0; c < 3; c++)
      put(shape.colors, shape.color_type, 3 * i + (size_t)c, r.weight ? color_at(at, c) : 999);
  }
  return shape;
}

static void blocks_free(vh_tsdf_blocks b) {
  free((void *)b.keys), free((void *)b.tsdf), free((void *)b.weights), free((void *)b.colors);
}

static vh_grid *empty(vh_context *context, double truncation) {
  return open_grid(context, SIZE_M,
                   (vh_grid_options){.truncation_voxels = truncation, .capacity = 1});
}

static vh_grid *imported(vh_context *context, field *read, vh_tsdf_blocks shape, placement where) {
  const vh_tsdf_blocks host = sampled(read, shape);
  const size_t side = shape.block_side ? (size_t)shape.block_side : 16;
  const size_t bytes = host.count * side * side * side * sizeof(float);
  stage s = {context, where, {1}};
  vh_tsdf_blocks placed = host;
  placed.keys = stage_in(&s, host.keys, host.count * sizeof(int32_t[3]), 4);
  placed.tsdf = stage_in(&s, host.tsdf, bytes, 4);
  placed.weights = stage_in(&s, host.weights, bytes, 4);
  placed.colors = stage_in(&s, host.colors, 3 * bytes, 4);
  vh_grid *grid = empty(context, TRUNCATION);
  OK(vh_grid_import(grid, &placed));
  stage_free(&s), blocks_free(host);
  return grid;
}

/* ---- Reading our voxels, which are named by their lowest corners ---- */

static vec offset_by(int number, int along, int first) {
  return (vec){number % along + first, (int)(number / along) % along + first,
               (int)(number / along / along) + first};
}

static uint32_t field_at(const snapshot *s, vec corner, int which) {
  int32_t key[3], voxel = 0;
  for (int a = 2; a >= 0; a--) {
    key[a] = (int32_t)floor((&corner.x)[a] / 8);
    voxel = 8 * voxel + (int32_t)(&corner.x)[a] - 8 * key[a];
  }
  return block_field(snapshot_find(s, key), voxel, which);
}

static double distance_at(const snapshot *s, vec corner, double truncation) {
  const double level = (double)field_at(s, corner, DISTANCE_SUM) / field_at(s, corner, SAMPLES);
  return (level / VH_DISTANCE_LEVELS - 1) * truncation;
}

enum { ALONG = 2 * REACH + 4, EVERY_VOXEL = ALONG * ALONG * ALONG };

static void check_cube_of_plane(const snapshot *s, vec corner, size_t *rims) {
  double least = INFINITY, most = 0, lowest = INFINITY, highest = -INFINITY;
  for (int k = 0; k < 8; k++) {
    const reading r = ragged_plane(add_scaled(corner, 1, offset_by(k, 2, 0)));
    least = fmin(least, r.weight), most = fmax(most, r.weight);
    lowest = fmin(lowest, r.distance), highest = fmax(highest, r.distance);
  }
  const uint32_t samples = field_at(s, corner, SAMPLES);
  CHECK(samples >= least && samples <= most, "%u samples from %g to %g", samples, least, most);
  for (int k = 0; k < 27 && lowest < 0 && highest >= 0; k++)
    CHECK_TRUE(field_at(s, add_scaled(corner, 1, offset_by(k, 3, -1)), SAMPLES) >= least);
  if (!samples || highest > TRUNCATION - 2) return;

  *rims += !least;
  const vec centre = add_scaled(corner, 0.5, (vec){1, 1, 1});
  const double error = distance_at(s, corner, TRUNCATION) - ragged_plane(centre).distance;
  CHECK(fabs(error) < 1e-3, "the distance is off by %g voxels", error);
  for (int c = 0; c < 3; c++) {
    const double color = (double)field_at(s, corner, RED_SUM + c) / samples;
    CHECK_TRUE(fabs(color - color_at(centre, c)) <= (least ? 0.01 : 2.51));
  }
}

/* ---- Cases ---- */

TEST_BOTH(import, a_plane_stays_in_place_and_keeps_its_rims_however_it_is_given) {
  vh_context *cpu = open_cpu(1);
  vh_grid *want = imported(cpu, ragged_plane, (vh_tsdf_blocks){0}, ON_HOST);
  snapshot s = snapshot_take(want);
  size_t rims = 0;
  for (int i = 0; i < EVERY_VOXEL; i++)
    check_cube_of_plane(&s, offset_by(i, ALONG, -ALONG / 2), &rims);
  CHECK_TRUE(rims > 500);
  snapshot_free(&s);

  const int sides[] = {8, 5, 1, 32};
  for (size_t i = 0; i < COUNT_OF(sides); i++) {
    scenario("blocks of side %d", sides[i]);
    const vh_tsdf_blocks shape = {.block_side = sides[i],
                                  .weight_type = (vh_attribute_type)(i % 2),
                                  .color_type = (vh_attribute_type)(i / 2)};
    vh_grid *grid = imported(context, ragged_plane, shape, (placement)i);
    check_same_voxels(grid, want);
    vh_grid_destroy(grid);
  }
  vh_grid_destroy(want), vh_context_destroy(cpu);
}

TEST_BOTH(import, parts_that_are_one_voxel_thick_stay_in_the_mesh) {
  vh_grid *grid = imported(context, thin_parts, (vh_tsdf_blocks){0}, ON_HOST);
  vh_mesh *mesh = extract(grid, 1);
  size_t parts = 0;
  for (int i = 0; i < EVERY_VOXEL; i++) {
    const vec at = offset_by(i, ALONG, -ALONG / 2);
    if (thin_parts(at).distance > 0 || length(at) > REACH - 2) continue;
    double nearest = INFINITY;
    for (size_t v = 0; v < mesh->vertex_count; v++)
      nearest = fmin(nearest, length(add_scaled(at, -1 / SIZE_M, vec_at(mesh->positions, v))));
    CHECK(nearest < 1, "(%g, %g, %g) is %g voxels from the mesh", at.x, at.y, at.z, nearest);
    parts++;
  }
  CHECK_TRUE(parts > 800);
  vh_mesh_destroy(mesh), vh_grid_destroy(grid);
}

TEST_CPU(import, our_own_lattice_is_copied_and_added_at_the_grids_truncation) {
  vh_tsdf_blocks blocks = sampled(ragged_plane, (vh_tsdf_blocks){.lattice = VH_LATTICE_CENTERS});
  vh_grid *grid = empty(context, 4);
  OK(vh_grid_import(grid, &blocks));
  const void *colors = blocks.colors;
  blocks.colors = NULL;
  OK(vh_grid_import(grid, &blocks));
  snapshot s = snapshot_take(grid);
  for (int i = 0; i < EVERY_VOXEL; i++) {
    const vec corner = offset_by(i, ALONG, -ALONG / 2);
    const reading r = ragged_plane(add_scaled(corner, 0.5, (vec){1, 1, 1}));
    CHECK_EQUAL(field_at(&s, corner, SAMPLES), 2 * r.weight);
    CHECK_EQUAL(field_at(&s, corner, COLOR_SAMPLES), r.weight);
    CHECK_TRUE(!r.weight || fabs(distance_at(&s, corner, 4) - fmin(r.distance, 4)) < 1e-3);
  }
  blocks.colors = colors;
  snapshot_free(&s), vh_grid_destroy(grid), blocks_free(blocks);
}

TEST_CPU(import, weights_are_rounded_into_range_and_the_farthest_blocks_fit) {
  enum { LIMIT = 1 << 23 };
  const int32_t keys[3][3] = {{0, 0, 0}, {LIMIT - 1, 0, 0}, {0, 0, 1 - LIMIT}};
  const float tsdf[3] = {1.001f, -1.001f, 1}, weights[3] = {0.01f, 2.6f, 1e30f};
  const vh_tsdf_blocks blocks = {sizeof blocks,      3,       1,    SIZE_M, TRUNCATION,
                                 VH_LATTICE_CENTERS, keys[0], tsdf, weights};
  vh_grid *grid = empty(context, TRUNCATION);
  OK(vh_grid_import(grid, &blocks));
  snapshot s = snapshot_take(grid);
  const uint32_t samples[3] = {1, 3, 65535};
  for (int i = 0; i < 3; i++) {
    const vec corner = {keys[i][0], keys[i][1], keys[i][2]};
    CHECK_EQUAL(field_at(&s, corner, SAMPLES), samples[i]);
    CHECK_TRUE(distance_at(&s, corner, 1) == roundf(tsdf[i]));
  }
  snapshot_free(&s), vh_grid_destroy(grid);
}

#define REFUSED(change, word)                                                                      \
  do {                                                                                             \
    vh_tsdf_blocks b = good;                                                                       \
    b.change;                                                                                      \
    INVALID(vh_grid_import(grid, &b));                                                             \
    CHECK_MESSAGE(word);                                                                           \
  } while (0)

TEST_BOTH(import, bad_blocks_are_refused_and_change_nothing) {
  const float fine[6] = {1, 1, 1, 1, 1, 1};
  const vh_tsdf_blocks good = {sizeof good,
                               .count = 2,
                               .block_side = 1,
                               .voxel_size_m = SIZE_M,
                               .lattice = VH_LATTICE_CENTERS,
                               .keys = (int32_t[]){0, 0, 0, 9, -1, 2},
                               .tsdf = fine,
                               .weights = fine,
                               .colors = fine};
  vh_grid *grid = open_grid(context, SIZE_M, (vh_grid_options){.capacity = 1, .fixed_capacity = 1});
  INVALID(vh_grid_import(NULL, &good));
  INVALID(vh_grid_import(grid, NULL));
  REFUSED(struct_size = 0, "struct_size");
  REFUSED(count = SIZE_MAX, "count");
  REFUSED(block_side = -8, "block_side");
  REFUSED(block_side = VH_MAX_IMPORT_SIDE + 1, "block_side");
  REFUSED(voxel_size_m = 0, "voxel_size_m");
  REFUSED(voxel_size_m = 5 * SIZE_M, "factor");
  REFUSED(truncation_voxels = 0.04, "not metres");
  REFUSED(lattice = (vh_lattice)2, "lattice");
  REFUSED(color_type = (vh_attribute_type)2, "color_type");
  REFUSED(weights = NULL, "weights");
  REFUSED(weights = (const char *)fine + 1, "aligned");
  REFUSED(keys = ((int32_t[]){4, 5, 6, 4, 5, 6}), "(4, 5, 6) is given twice");
  REFUSED(keys = ((int32_t[]){0, 0, 0, 0, INT32_MIN, 0}), "from the origin");
  REFUSED(keys = ((int32_t[]){0, 0, 0, 0, 0, 1 << 23}), "from the origin");
  REFUSED(tsdf = ((float[]){0, NAN}), "(9, -1, 2) has a tsdf of");
  REFUSED(tsdf = ((float[]){0, -4}), "tsdf of -4");
  REFUSED(weights = ((float[]){1, -1}), "weight of -1");
  REFUSED(weights = ((float[]){1, INFINITY}), "weight of inf");
  REFUSED(colors = ((float[]){0, 0, 0, 0, 0, 300}), "colour of 300");
  CHECK_STATUS(vh_grid_import(grid, &good), VH_ERROR_FULL);
  OK(vh_grid_import(grid, &(vh_tsdf_blocks){sizeof good, .voxel_size_m = SIZE_M}));
  CHECK_EQUAL(stats_of(grid).blocks, 0);
  OK(vh_grid_reserve(grid, 2));
  OK(vh_grid_import(grid, &good));
  CHECK_EQUAL(stats_of(grid).blocks, 2);
  vh_grid_destroy(grid);
}
