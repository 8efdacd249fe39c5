/* Turning another library's running means into our voxels, a block at a time.
 *
 * On Open3D's lattice, each of our voxels is the centre of a cube of eight of theirs. The mean of
 * the eight keeps surfaces in place, but loses some of them in three ways:
 *
 *  - It blurs, which rounds edges off. So it is sharpened.
 *  - Only whole cubes have a mean, which trims half a voxel from each rim and widens each hole. So
 *    the 26 voxels around a cube that holds surface get its weight, and a distance that is
 *    extrapolated from the corners that they have.
 *  - A wire or sheet one voxel thick can fall between our centres. So where none of our eight
 *    around one of theirs is on its side of the surface, the nearest in value takes its own. */
#ifndef VH_KERNELS_SUBMAP_RESAMPLE_H
#define VH_KERNELS_SUBMAP_RESAMPLE_H

#include "foreign.h"

/* A block, two cubes more on every side, and all their corners. */
enum {
  VH_ENTRY_MARGIN = 2,
  VH_ENTRY_SIDE = VH_BLOCK_SIDE + 2 * VH_ENTRY_MARGIN + 1,
  VH_ENTRIES = VH_ENTRY_SIDE * VH_ENTRY_SIDE * VH_ENTRY_SIDE,
  VH_ENTRY_DIAGONAL = 1 + VH_ENTRY_SIDE + VH_ENTRY_SIDE * VH_ENTRY_SIDE /* spans a cube */
};

typedef struct vh_resampler {
  /* Of the source's voxels. The last two are zero for unobserved ones. */
  size_t place[VH_ENTRIES];
  float tsdf[VH_ENTRIES];
  uint16_t weight[VH_ENTRIES];
  int16_t stand_in[VH_ENTRIES];
  /* Of the cube whose lowest corner is there. */
  uint16_t least_weight[VH_ENTRIES];
  uint16_t surface_weight[VH_ENTRIES]; /* the same if the surface crosses it, else 0 */
  float mean[VH_ENTRIES];
  /* Of our voxel at that cube's centre. */
  float our_tsdf[VH_ENTRIES];
  uint16_t our_weight[VH_ENTRIES];
} vh_resampler;

typedef struct vh_resampling {
  vh_foreign source;
  vh_blocks ours;
  vh_resampler *scratch; /* on a GPU, one for each worker */
  uint32_t count, workers;
} vh_resampling;

VH_INLINE int vh_entry_at(int x, int y, int z) {
  return x + VH_ENTRY_SIDE * (y + VH_ENTRY_SIDE * z);
}
VH_INLINE int vh_entry_corner(int cube, int k) {
  return cube + vh_entry_at(k & 1, k >> 1 & 1, k >> 2);
}
VH_INLINE int vh_entry_neighbor(int cube, int k) {
  return cube + vh_entry_at(k % 3 - 1, k / 3 % 3 - 1, k / 9 - 1);
}

/* Entry `n` of the cube from `begin` to before `end` on each axis, counted from the block's first.
 */
VH_INLINE int vh_entry_among(uint32_t n, int begin, int end) {
  const uint32_t side = (uint32_t)(end - begin);
  return vh_entry_at((int)(n % side), (int)(n / side % side), (int)(n / side / side)) +
         (begin + VH_ENTRY_MARGIN) * VH_ENTRY_DIAGONAL;
}

/* A lane's share of the entries from `begin` to before `end`, which a CPU takes as vectors. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declares `at` */
#ifdef __CUDA_ARCH__
#define VH_FOR_ENTRIES(at, lane, begin, end)                                                       \
  for (int at = (begin) + (int)(lane); at < (end); at += VH_LANES)
#else
#define VH_FOR_ENTRIES(at, lane, begin, end)                                                       \
  VH_OWN_LOOP for (int at = (begin) + (int)(lane); at < (end); at++)
#endif
/* NOLINTEND(bugprone-macro-parentheses) */

/* ---- Gathering ---- */

VH_INLINE int32_t vh_divide_down(int32_t a, int32_t b) { return a / b - (a % b < 0); }

/* Copies what one of the source's blocks has of the entries that start at voxel `first`. Each lane
 * takes whole rows. */
VH_INLINE void vh_copy_overlap(const vh_tsdf_blocks *arrays, size_t block, const int32_t *first,
                               uint32_t lane, vh_resampler *t) {
  const int side = arrays->block_side;
  int shift[3], begin[3], end[3];
  VH_EACH_AXIS(a) {
    shift[a] = first[a] - (arrays->keys + 3 * block)[a] * side;
    begin[a] = VH_MAX(-shift[a], 0), end[a] = VH_MIN(side - shift[a], (int)VH_ENTRY_SIDE);
  }
  const int across = end[1] - begin[1];
  for (int row = (int)lane; row < across * (end[2] - begin[2]); row += (int)VH_LANES) {
    const int y = begin[1] + row % across, z = begin[2] + row / across;
    for (int x = begin[0]; x < end[0]; x++) {
      const int within = x + shift[0] + side * (y + shift[1] + side * (z + shift[2]));
      const size_t place = block * vh_foreign_voxels(arrays) + (size_t)within;
      const float weight = vh_attribute_at(arrays->weights, arrays->weight_type, place);
      if (weight == 0) continue;
      const int at = vh_entry_at(x, y, z);
      t->weight[at] = (uint16_t)vh_round_within(weight, 1, VH_MAX_WEIGHT);
      t->tsdf[at] = arrays->tsdf[place];
      t->place[at] = place;
    }
  }
}

VH_INLINE void vh_gather_entries(const vh_foreign *source, const int32_t *key, uint32_t lane,
                                 vh_resampler *t) {
  int32_t first[3], low[3], high[3], at[3];
  VH_EACH_AXIS(a) {
    first[a] = key[a] * VH_BLOCK_SIDE - VH_ENTRY_MARGIN;
    low[a] = vh_divide_down(first[a], source->arrays.block_side);
    high[a] = vh_divide_down(first[a] + VH_ENTRY_SIDE - 1, source->arrays.block_side);
  }
  vh_lanes_join();
  VH_FOR_ENTRIES(n, lane, 0, VH_ENTRIES) { t->weight[n] = 0, t->tsdf[n] = 0; }
  vh_lanes_join();
  for (at[2] = low[2]; at[2] <= high[2]; at[2]++)
    for (at[1] = low[1]; at[1] <= high[1]; at[1]++)
      for (at[0] = low[0]; at[0] <= high[0]; at[0]++) {
        const int32_t block = vh_block_index(&source->places, at);
        if (block >= 0) vh_copy_overlap(&source->arrays, (size_t)block, first, lane, t);
      }
  vh_lanes_join();
}

/* Entries on the three far faces start no cube. What they get here reaches no result. */
VH_INLINE void vh_survey_cubes(vh_resampler *t, uint32_t lane) {
  VH_FOR_ENTRIES(cube, lane, 0, VH_ENTRIES - VH_ENTRY_DIAGONAL) {
    uint16_t least = VH_MAX_WEIGHT;
    int behind = 0;
    float sum = 0;
    VH_UNROLL
    for (int k = 0; k < 8; k++) {
      const int corner = vh_entry_corner(cube, k);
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
VH_INLINE void vh_spread_weights(vh_resampler *t, uint32_t lane) {
  VH_FOR_ENTRIES(cube, lane, VH_ENTRY_DIAGONAL, VH_ENTRIES - 2 * VH_ENTRY_DIAGONAL) {
    uint16_t most = t->least_weight[cube];
    VH_UNROLL
    for (int z = 0; z < 27; z += 9) {
      VH_UNROLL
      for (int y = 0; y < 9; y += 3)
        VH_EACH_AXIS(x) most = VH_MAX(most, t->surface_weight[vh_entry_neighbor(cube, x + y + z)]);
    }
    t->our_weight[cube] = most;
  }
}

/* Cubic interpolation along each axis that has the cubes for it. Its overshoot must make no
 * surface. */
VH_INLINE float vh_sharpened(const vh_resampler *t, int cube) {
  float bend = 0;
  for (int a = 0; a < 3; a++) {
    const int before = cube - vh_entry_corner(0, 1 << a), after = cube + vh_entry_corner(0, 1 << a);
    if (t->least_weight[before] && t->least_weight[after])
      bend += t->mean[before] + t->mean[after] - 2 * t->mean[cube];
  }
  const float mean = t->mean[cube], cubic = mean - bend / 8;
  return t->surface_weight[cube] || (cubic < 0) == (mean < 0) ? cubic : mean;
}

/* For a cube that lacks corners, but has a neighbour with surface: those give the slope. */
VH_INLINE float vh_extrapolated(const vh_resampler *t, int cube) {
  float slope[3] = {0, 0, 0}, cubes = 0, sum = 0, corners = 0;
  VH_NO_UNROLL
  for (int n = 0; n < 27; n++) {
    const int neighbour = vh_entry_neighbor(cube, n);
    if (!t->surface_weight[neighbour]) continue;
    cubes++;
    for (int k = 0; k < 8; k++)
      for (int a = 0; a < 3; a++)
        slope[a] += t->tsdf[vh_entry_corner(neighbour, k)] * (k >> a & 1 ? 0.25f : -0.25f);
  }
  for (int k = 0; k < 8; k++) {
    if (!t->weight[vh_entry_corner(cube, k)]) continue;
    corners++;
    sum += t->tsdf[vh_entry_corner(cube, k)];
    for (int a = 0; a < 3; a++) sum += slope[a] / cubes * (k >> a & 1 ? -0.5f : 0.5f);
  }
  return sum / corners;
}

/* Whether a distance is behind the surface also once it is rounded to a level. */
VH_INLINE bool vh_stays_behind(float tsdf) { return tsdf * VH_DISTANCE_LEVELS < -0.5f; }

/* The one of our voxels that must take the distance of the source's voxel `at`, or -1. */
VH_INLINE int vh_stand_in(const vh_resampler *t, int at) {
  const bool behind = t->tsdf[at] < 0;
  const int first = at - VH_ENTRY_DIAGONAL;
  int nearest = first;
  bool makes_surface = false;
  for (int k = 0; k < 8; k++) {
    const int cube = vh_entry_corner(first, k);
    if (behind ? vh_stays_behind(t->our_tsdf[cube]) : t->our_tsdf[cube] >= 0) return -1;
    if ((t->our_tsdf[cube] < t->our_tsdf[nearest]) == behind) nearest = cube;
    makes_surface |= t->surface_weight[cube] != 0;
  }
  return makes_surface ? nearest : -1;
}

/* Of the source's voxels that chose one of ours, the last wins, in a block as in its neighbours. */
VH_INLINE float vh_with_thin_parts(const vh_resampler *t, int cube) {
  float own = t->our_tsdf[cube];
  VH_UNROLL
  for (int k = 0; k < 8; k++) {
    const int at = vh_entry_corner(cube, k);
    if (t->stand_in[at] != cube) continue;
    own = t->tsdf[at] < 0 ? VH_MIN(t->tsdf[at], -1.0f / VH_DISTANCE_LEVELS) : t->tsdf[at];
  }
  return own;
}

VH_INLINE void vh_resample(vh_resampler *t, uint32_t lane) {
  enum { AROUND = VH_BLOCK_SIDE + 2, CORNERS = VH_BLOCK_SIDE + 1 };
  vh_survey_cubes(t, lane);
  vh_lanes_join();
  vh_spread_weights(t, lane);
  vh_lanes_join();
  for (uint32_t n = lane; n < AROUND * AROUND * AROUND; n += VH_LANES) {
    const int at = vh_entry_among(n, -1, CORNERS);
    t->our_tsdf[at] = !t->our_weight[at]    ? 0
                      : t->least_weight[at] ? vh_sharpened(t, at)
                                            : vh_extrapolated(t, at);
  }
  vh_lanes_join();
  for (uint32_t n = lane; n < CORNERS * CORNERS * CORNERS; n += VH_LANES) {
    const int at = vh_entry_among(n, 0, CORNERS);
    t->stand_in[at] = (int16_t)vh_stand_in(t, at);
  }
  vh_lanes_join();
}

/* Colour is the mean of the observed ones among the cube's first `corners`. */
VH_INLINE vh_voxel vh_resampled_voxel(const vh_tsdf_blocks *arrays, const vh_resampler *t, int cube,
                                      int corners, float tsdf, uint32_t weight) {
  vh_mixture mixture = {VH_MAX(tsdf, -1) * VH_DISTANCE_LEVELS, (float)weight, {0, 0, 0}, 0, 0};
  for (int k = 0; arrays->colors && k < corners; k++) {
    const int corner = vh_entry_corner(cube, k);
    if (!t->weight[corner]) continue;
    for (size_t c = 0; c < 3; c++)
      mixture.color[c] +=
          vh_attribute_at(arrays->colors, arrays->color_type, 3 * t->place[corner] + c);
    mixture.color_share++;
    mixture.color_weight = mixture.weight;
  }
  return vh_voxel_of_mixture(&mixture, 1);
}

VH_INLINE void vh_resample_block(const vh_resampling *job, size_t index, uint32_t lane,
                                 vh_resampler *t) {
  const vh_tsdf_blocks *arrays = &job->source.arrays;
  const bool copying = arrays->lattice == VH_LATTICE_CENTERS;
  vh_gather_entries(&job->source, vh_key_at(&job->ours, index), lane, t);
  if (!copying) vh_resample(t, lane);
  for (uint32_t n = lane; n < VH_BLOCK_VOXELS; n += VH_LANES) {
    const int at = vh_entry_among(n, 0, VH_BLOCK_SIDE);
    const uint32_t weight = copying ? t->weight[at] : t->our_weight[at];
    vh_voxel voxel = {0, 0};
    if (weight)
      voxel = vh_resampled_voxel(arrays, t, at, copying ? 1 : 8,
                                 copying ? t->tsdf[at] : vh_with_thin_parts(t, at), weight);
    job->ours.shapes[index * VH_BLOCK_VOXELS + n] = voxel.shape;
    if (job->ours.tints) job->ours.tints[index * VH_BLOCK_VOXELS + n] = voxel.tint;
  }
}

/* The lanes of a worker. */
VH_INLINE uint64_t vh_pass_import_resample(const vh_resampling *job, size_t thread) {
#ifdef __CUDA_ARCH__
  vh_resampler *own = job->scratch + vh_item_of(thread);
#else
  vh_resampler own[1];
#endif
  VH_FOR_WORK(index, thread, job->workers, job->count) {
    vh_resample_block(job, index, vh_lane_of(thread), own);
  }
  return 0;
}

#endif
