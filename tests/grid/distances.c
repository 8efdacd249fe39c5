#include "distances.h"

#include "crafted.h"

field field_open(vh_grid *grid, double range_voxels, int min_views) {
  field f = {grid, range_voxels, min_views};
  OK(vh_esdf_create(grid, range_voxels * vh_grid_voxel_size_m(grid),
                    &(vh_esdf_options){sizeof(vh_esdf_options), min_views}, &f.esdf));
  return f;
}

vh_esdf_stats field_stats(const field *f) {
  vh_esdf_stats stats = {.struct_size = sizeof stats};
  OK(vh_esdf_get_stats(f->esdf, &stats));
  return stats;
}

float field_at(const field *f, vec point, vec *gradient) {
  float distance = 0, slope[3];
  OK(vh_esdf_query(f->esdf, (float[]){(float)point.x, (float)point.y, (float)point.z}, 1, &distance,
                   slope));
  if (gradient) *gradient = (vec){slope[0], slope[1], slope[2]};
  return distance;
}

/* ---- Against a new field ---- */

uint64_t field_digest(const field *f) {
  const vh_esdf_stats stats = field_stats(f);
  size_t sides[3];
  for (int a = 0; a < 3; a++)
    sides[a] = (size_t)lround((stats.max_m[a] - stats.min_m[a]) / stats.voxel_size_m) / 2;
  const size_t count = sides[0] * sides[1] * sides[2];
  float *points = allocate(7 * count, sizeof *points), *results = points + 3 * count;
  for (size_t i = 0; i < count; i++) {
    const size_t cell[3] = {i % sides[0], i / sides[0] % sides[1], i / sides[0] / sides[1]};
    for (int a = 0; a < 3; a++)
      points[3 * i + a] =
          (float)(stats.min_m[a] + (2 * (double)cell[a] + 0.8 + a / 6.0) * stats.voxel_size_m);
  }
  OK(vh_esdf_query(f->esdf, points, count, results, results + count));
  uint64_t digest = stats.tiles;
  for (size_t i = 0; i < 4 * count; i++) digest += scramble(i << 32 | vh_bits_of_float(results[i]));
  free(points);
  return digest;
}

void check_against_rebuild(const field *f) {
  vh_context *cpu = open_cpu(0);
  vh_grid *copy = open_grid(
      cpu, vh_grid_voxel_size_m(f->grid),
      (vh_grid_options){
          .capacity = 1, .depth_only = true, .free_space = true, .free_space_capacity = 1});
  OK(vh_grid_merge(copy, f->grid, NULL));
  field fresh = field_open(copy, f->range_voxels, f->min_views);
  OK(vh_esdf_update(fresh.esdf));
  CHECK_EQUAL(field_stats(f).tiles, field_stats(&fresh).tiles);
  CHECK(field_digest(f) == field_digest(&fresh), "the field differs from one that is made anew");
  vh_esdf_destroy(fresh.esdf), vh_grid_destroy(copy), vh_context_destroy(cpu);
}

/* ---- Against brute force ---- */

typedef struct voxel {
  int32_t at[3];
} voxel;

static int32_t block_of(int32_t coordinate) { return (int32_t)floor(coordinate / 8.0); }

/* The middle of the level that holds the voxel's mean, from the surface; NaN if not observed. */
static double level_in(block b, int place, int min_views) {
  const double samples = block_field(b, place, SAMPLES);
  if (samples < VH_MAX(min_views, 1)) return NAN;
  return floor(block_field(b, place, DISTANCE_SUM) / samples) - VH_DISTANCE_LEVELS + 0.5;
}

static double level_at(const snapshot *s, voxel v, int min_views) {
  const int32_t key[3] = {block_of(v.at[0]), block_of(v.at[1]), block_of(v.at[2])};
  int place = 0;
  for (int a = 2; a >= 0; a--) place = 8 * place + v.at[a] - 8 * key[a];
  return level_in(snapshot_find(s, key), place, min_views);
}

static bool is_in_lone_sheet(const snapshot *s, voxel v, int min_views) {
  for (int a = 0; a < 3; a++) {
    voxel before = v, after = v;
    before.at[a]--, after.at[a]++;
    if (isnan(level_at(s, before, min_views)) && isnan(level_at(s, after, min_views))) return true;
  }
  return false;
}

/* Goes by pairs of voxels, so some are listed several times. The list is the caller's to free. */
static voxel *list_surface(const snapshot *s, int min_views, size_t *count) {
  voxel *surface = allocate(4 * s->blocks * VH_BLOCK_VOXELS, sizeof *surface);
  *count = 0;
  for (size_t number = 0; number < s->blocks; number++) {
    const int32_t *key = snapshot_key(s, number);
    const block b = snapshot_find(s, key);
    for (int place = 0; place < VH_BLOCK_VOXELS; place++) {
      const voxel v = {
          {8 * key[0] + place % 8, 8 * key[1] + place / 8 % 8, 8 * key[2] + place / 64}};
      const double own = level_in(b, place, min_views);
      const double half_voxel = VH_DISTANCE_LEVELS / 8.0; /* at the default truncation */
      if (fabs(own) - 0.5 <= half_voxel || (own < 0 && is_in_lone_sheet(s, v, min_views)))
        surface[(*count)++] = v;
      for (int a = 0; a < 3 && !isnan(own); a++) {
        voxel next = v;
        const double other = ++next.at[a] % 8 ? level_in(b, place + (1 << 3 * a), min_views)
                                              : level_at(s, next, min_views);
        if (!(own * other < 0)) continue;
        surface[(*count)++] = fabs(own) < fabs(other) || (own == -other && own < 0) ? v : next;
      }
    }
  }
  return surface;
}

/* Adds the voxels that the grid's file says hold a reading. */
static voxel *add_hits(const field *f, const snapshot *s, voxel *surface, size_t *count) {
  enum { KEYS = 192, BITS = 32768 };
  vh_grid_options options = {.struct_size = sizeof options};
  OK(vh_grid_get_options(f->grid, &options));
  if (!options.free_space) return surface;
  const blob file = saved_grid(f->grid);
  uint64_t regions = 0;
  if (file.data[8] == 3) memcpy(&regions, file.data + 56, sizeof regions);
  voxel *all = allocate(*count + regions * BITS, sizeof *all);
  memcpy(all, surface, *count * sizeof *all);
  for (size_t i = 0; i < regions * BITS; i++) {
    const size_t region = i / BITS, bit = i % BITS;
    if (!(file.data[KEYS + 12 * regions + ((2 * region + 1) * BITS + bit) / 8] >> bit % 8 & 1))
      continue;
    voxel v;
    memcpy(v.at, file.data + KEYS + 12 * region, sizeof v.at);
    for (int a = 0; a < 3; a++)
      v.at[a] = 32 * v.at[a] + (int32_t)(8 * (bit >> (9 + 2 * a) & 3) + (bit >> 3 * a & 7));
    if (f->min_views <= 1 || !isnan(level_at(s, v, f->min_views))) all[(*count)++] = v;
  }
  free(file.data), free(surface);
  return all;
}

static double voxels_to_nearest(const voxel *surface, size_t count, voxel v) {
  int64_t least = INT64_MAX;
  for (size_t i = 0; i < count; i++) {
    const int64_t x = surface[i].at[0] - v.at[0], y = surface[i].at[1] - v.at[1],
                  z = surface[i].at[2] - v.at[2], square = x * x + y * y + z * z;
    least = VH_MIN(least, square);
  }
  return sqrt((double)least);
}

size_t check_against_brute_force(const field *f, size_t samples, rng *r) {
  snapshot s = snapshot_take(f->grid);
  size_t count = 0;
  voxel *surface = add_hits(f, &s, list_surface(&s, f->min_views, &count), &count);
  voxel *chosen = allocate(samples, sizeof *chosen);
  float *points = allocate(4 * samples, sizeof *points), *distances = points + 3 * samples;
  const size_t reaches[3] = {2, (size_t)f->range_voxels / 2 + 1, (size_t)f->range_voxels + 3};
  for (size_t i = 0; i < samples; i++) {
    const size_t reach = count ? reaches[i % 3] : 20;
    if (count) chosen[i] = surface[random_below(r, count)];
    for (int a = 0; a < 3; a++) {
      chosen[i].at[a] += (int32_t)random_below(r, 2 * reach + 1) - (int32_t)reach;
      points[3 * i + a] = (float)((chosen[i].at[a] + 0.5) * FIELD_VOXEL_M);
    }
  }
  OK(vh_esdf_query(f->esdf, points, samples, distances, NULL));
  for (size_t i = 0; i < samples; i++) {
    const voxel v = chosen[i];
    const double size = fmin(voxels_to_nearest(surface, count, v), f->range_voxels);
    const float want = (float)(FIELD_VOXEL_M * (level_at(&s, v, f->min_views) < 0 ? -size : size));
    CHECK(distances[i] == want, "voxel (%d, %d, %d) is at %.7g voxels, not %.7g", v.at[0], v.at[1],
          v.at[2], distances[i] / FIELD_VOXEL_M, want / FIELD_VOXEL_M);
  }
  free(points), free(chosen), free(surface), snapshot_free(&s);
  return count;
}

void add_speck(vh_grid *grid, int32_t x, int32_t y, int32_t z) {
  uint64_t sums[2 * VH_BLOCK_VOXELS] = {0};
  const int place = (z & 7) * 64 + (y & 7) * 8 + (x & 7);
  sums[place] = 1 << 24 | 120, sums[place ^ 1] = 1 << 24 | 160;
  OK(vh_grid_add_blocks(grid, (int32_t[]){block_of(x), block_of(y), block_of(z)}, 1, sums));
}
