/* On Open3D's lattice, each of our voxels is the centre of a cube of eight of theirs. The mean of
 * the eight keeps surfaces in place, but loses some of them in three ways:
 *
 *  - It blurs, which rounds edges off. So it is sharpened.
 *  - Only whole cubes have a mean, which trims half a voxel from each rim and widens each hole. So
 *    the 26 voxels around a cube that holds surface get its weight, and a distance that is
 *    extrapolated from the corners that they have.
 *  - A wire or sheet one voxel thick can fall between our centres. So where none of our eight
 *    around one of theirs is on its side of the surface, the nearest in value takes its own. */
#include "resample.h"

/* A block, two cubes more on every side, and all their corners. */
enum { MARGIN = 2, SIDE = VH_BLOCK_SIDE + 2 * MARGIN + 1, ENTRIES = SIDE * SIDE * SIDE };
enum { LAYER = SIDE * SIDE, DIAGONAL = 1 + SIDE + LAYER }; /* the latter spans a cube */
static const int strides[3] = {1, SIDE, LAYER};

typedef struct tile {
  /* Of the source's voxels; all zero for unobserved ones. */
  uint16_t weight[ENTRIES];
  float tsdf[ENTRIES];
  size_t place[ENTRIES];
  /* Of the cube whose lowest corner is there. */
  uint16_t least_weight[ENTRIES];
  uint16_t surface_weight[ENTRIES]; /* the same if the surface crosses it, else 0 */
  float mean[ENTRIES];
  /* Of our voxel at that cube's centre. */
  uint16_t our_weight[ENTRIES];
  float our_tsdf[ENTRIES];
} tile;

/* Each entry `at` from `begin` to before `end` on each axis, counted from the block's first. */
#define FOR_ENTRIES(begin, end)                                                                    \
  for (int z = (begin) + MARGIN; z < (end) + MARGIN; z++)                                          \
    for (int y = (begin) + MARGIN; y < (end) + MARGIN; y++)                                        \
      for (int at = entry_at((begin) + MARGIN, y, z); at < entry_at((end) + MARGIN, y, z); at++)

static int entry_at(int x, int y, int z) { return x + SIDE * (y + SIDE * z); }
static int corner_of(int cube, int k) { return cube + entry_at(k & 1, k >> 1 & 1, k >> 2); }
static int neighbour_of(int cube, int k) {
  return cube + entry_at(k % 3 - 1, k / 3 % 3 - 1, k / 9 - 1);
}

/* ---- Filling the tile ---- */

/* Copies what one of the source's blocks has of the tile that starts at voxel `first`. */
static void copy_overlap(const vh_tsdf_blocks *arrays, size_t block, const int32_t *first,
                         tile *t) {
  const int side = arrays->block_side;
  int shift[3], begin[3], end[3];
  for (int a = 0; a < 3; a++) {
    shift[a] = first[a] - arrays->keys[3 * block + (size_t)a] * side;
    begin[a] = VH_MAX(-shift[a], 0), end[a] = VH_MIN(side - shift[a], SIDE);
  }
  for (int z = begin[2]; z < end[2]; z++)
    for (int y = begin[1]; y < end[1]; y++)
      for (int x = begin[0]; x < end[0]; x++) {
        const int within = x + shift[0] + side * (y + shift[1] + side * (z + shift[2]));
        const size_t place = block * (size_t)(side * side * side) + (size_t)within;
        const float weight = vh_attribute_at(arrays->weights, arrays->weight_type, place);
        if (weight == 0) continue;
        const int at = entry_at(x, y, z);
        t->weight[at] = (uint16_t)vh_round_within(weight, 1, VH_MAX_WEIGHT);
        t->tsdf[at] = arrays->tsdf[place];
        t->place[at] = place;
      }
}

static void gather(const vh_foreign *source, const int32_t *key, tile *t) {
  const vh_blocks places = {.map = source->places->storage.store};
  int32_t first[3], low[3], high[3], at[3];
  for (int a = 0; a < 3; a++) {
    first[a] = key[a] * VH_BLOCK_SIDE - MARGIN;
    low[a] = vh_divide_down(first[a], source->arrays.block_side);
    high[a] = vh_divide_down(first[a] + SIDE - 1, source->arrays.block_side);
  }
  for (at[2] = low[2]; at[2] <= high[2]; at[2]++)
    for (at[1] = low[1]; at[1] <= high[1]; at[1]++)
      for (at[0] = low[0]; at[0] <= high[0]; at[0]++) {
        const int32_t block = vh_block_index(&places, at);
        if (block >= 0) copy_overlap(&source->arrays, (size_t)block, first, t);
      }
}

/* Entries on the tile's three far faces start no cube. What they get here is never read. */
static void survey_cubes(tile *t) {
#pragma omp simd
  for (int cube = 0; cube < ENTRIES - DIAGONAL; cube++) {
    uint16_t least = VH_MAX_WEIGHT;
    int behind = 0;
    float sum = 0;
    VH_UNROLL
    for (int k = 0; k < 8; k++) {
      const int corner = corner_of(cube, k);
      least = VH_MIN(least, t->weight[corner]);
      behind += t->tsdf[corner] < 0;
      sum += t->tsdf[corner];
    }
    t->least_weight[cube] = least;
    t->surface_weight[cube] = behind & 7 ? least : 0;
    t->mean[cube] = sum / 8;
  }
}

/* ---- Our voxels ---- */

/* With these, a mesh of the voxels that have any least weight covers the source's mesh of them. */
static void spread_weights(tile *t) {
  memcpy(t->our_weight, t->least_weight, sizeof t->our_weight);
  for (int k = 0; k < 27; k++) {
    const int step = neighbour_of(0, k);
#pragma omp simd
    for (int cube = DIAGONAL; cube < ENTRIES - DIAGONAL; cube++)
      t->our_weight[cube] = VH_MAX(t->our_weight[cube], t->surface_weight[cube + step]);
  }
}

/* Cubic interpolation along each axis that has the cubes for it. Its overshoot must make no
 * surface. */
static float sharpened(const tile *t, int cube) {
  float bend = 0;
  for (int a = 0; a < 3; a++) {
    const int before = cube - strides[a], after = cube + strides[a];
    if (t->least_weight[before] && t->least_weight[after])
      bend += t->mean[before] + t->mean[after] - 2 * t->mean[cube];
  }
  const float mean = t->mean[cube], cubic = mean - bend / 8;
  return t->surface_weight[cube] || (cubic < 0) == (mean < 0) ? cubic : mean;
}

/* For a cube that lacks corners, but has a neighbour with surface: those give the slope. */
static float extrapolated(const tile *t, int cube) {
  float slope[3] = {0, 0, 0}, cubes = 0, sum = 0, corners = 0;
  for (int n = 0; n < 27; n++) {
    const int neighbour = neighbour_of(cube, n);
    if (!t->surface_weight[neighbour]) continue;
    cubes++;
    for (int k = 0; k < 8; k++)
      for (int a = 0; a < 3; a++)
        slope[a] += t->tsdf[corner_of(neighbour, k)] * (k >> a & 1 ? 0.25f : -0.25f);
  }
  for (int k = 0; k < 8; k++) {
    if (!t->weight[corner_of(cube, k)]) continue;
    corners++;
    sum += t->tsdf[corner_of(cube, k)];
    for (int a = 0; a < 3; a++) sum += slope[a] / cubes * (k >> a & 1 ? -0.5f : 0.5f);
  }
  return sum / corners;
}

/* Whether a distance is behind the surface also once it is rounded to a level. */
static bool stays_behind(float tsdf) { return tsdf * VH_DISTANCE_LEVELS < -0.5f; }

/* The one of our voxels that must take the distance of the source's voxel `at`, or -1. */
static int stand_in(const tile *t, int at) {
  const bool behind = t->tsdf[at] < 0;
  const int first = at - DIAGONAL;
  int nearest = first;
  bool makes_surface = false;
  for (int k = 0; k < 8; k++) {
    const int cube = corner_of(first, k);
    if (behind ? stays_behind(t->our_tsdf[cube]) : t->our_tsdf[cube] >= 0) return -1;
    if ((t->our_tsdf[cube] < t->our_tsdf[nearest]) == behind) nearest = cube;
    makes_surface |= t->surface_weight[cube] != 0;
  }
  return makes_surface ? nearest : -1;
}

/* All choose before any is changed, so that a block's neighbours come to the same choices. */
static void keep_thin_parts(tile *t) {
  int16_t chosen[ENTRIES];
  FOR_ENTRIES(0, VH_BLOCK_SIDE + 1) { chosen[at] = (int16_t)stand_in(t, at); }
  FOR_ENTRIES(0, VH_BLOCK_SIDE + 1) {
    const float tsdf = t->tsdf[at];
    if (chosen[at] >= 0)
      t->our_tsdf[chosen[at]] = tsdf < 0 ? VH_MIN(tsdf, -1.0f / VH_DISTANCE_LEVELS) : tsdf;
  }
}

static void resample(tile *t) {
  survey_cubes(t);
  spread_weights(t);
  FOR_ENTRIES(-1, VH_BLOCK_SIDE + 1) {
    if (t->our_weight[at])
      t->our_tsdf[at] = t->least_weight[at] ? sharpened(t, at) : extrapolated(t, at);
  }
  keep_thin_parts(t);
}

/* Colour is the mean of the observed ones among the cube's first `corners`. */
static vh_voxel voxel_of(const vh_tsdf_blocks *arrays, const tile *t, int cube, int corners,
                         float tsdf, uint32_t weight) {
  vh_mixture mixture = {.distance = VH_MAX(tsdf, -1) * VH_DISTANCE_LEVELS, .weight = (float)weight};
  for (int k = 0; arrays->colors && k < corners; k++) {
    const int corner = corner_of(cube, k);
    if (!t->weight[corner]) continue;
    for (size_t c = 0; c < 3; c++)
      mixture.color[c] +=
          vh_attribute_at(arrays->colors, arrays->color_type, 3 * t->place[corner] + c);
    mixture.color_share++;
    mixture.color_weight = mixture.weight;
  }
  return vh_voxel_of_mixture(&mixture, 1);
}

void vh_resample_block(const vh_foreign *source, const int32_t *key, uint64_t *shapes,
                       uint64_t *tints) {
  const bool copying = source->arrays.lattice == VH_LATTICE_CENTERS;
  tile t = {0};
  gather(source, key, &t);
  if (!copying) resample(&t);
  const uint16_t *weights = copying ? t.weight : t.our_weight;
  const float *tsdf = copying ? t.tsdf : t.our_tsdf;
  FOR_ENTRIES(0, VH_BLOCK_SIDE) {
    vh_voxel voxel = {0, 0};
    if (weights[at])
      voxel = voxel_of(&source->arrays, &t, at, copying ? 1 : 8, tsdf[at], weights[at]);
    *shapes++ = voxel.shape;
    if (tints) *tints++ = voxel.tint;
  }
}
