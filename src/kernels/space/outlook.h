/* An outlook: how far a sensor saw in each direction. It has one face for a depth image, and six
 * for a scan. Each face has tables of tiles that bound the depths in any window with a few loads.
 *
 * Lengths are in voxels. A direction without a reading has the depth VH_NO_READING. */
#ifndef VH_KERNELS_SPACE_OUTLOOK_H
#define VH_KERNELS_SPACE_OUTLOOK_H

#include "kernels/grid/group.h"

#define VH_MAX_FACES 6
#define VH_TILE_LEVELS 5 /* a tile of level k stands for the 2^k x 2^k tiles that begin at it */

typedef struct vh_tile {
  VH_ALIGNED(8) float nearest; /* VH_NO_READING if too few of its pixels have a reading to tell */
  float farthest;
} vh_tile;

/* On the device. */
typedef struct vh_outlook_state {
  vh_view views[VH_MAX_FACES];
  uint32_t is_open;       /* the pose is good, and was not withheld */
  uint32_t deepest;       /* the complement of the bits of the greatest depth */
  uint32_t extents[3][2]; /* likewise, how far a scan sees toward -x, +x, -y, ... */
  uint32_t chosen;        /* blocks to sweep */
  uint32_t listed;        /* regions in sight; with VH_SOME_ABSENT on a growing grid */
  int32_t first[3];       /* the box of regions that may be */
  uint32_t sides[3];      /* all 0 if there is none */
} vh_outlook_state;

typedef struct vh_outlook {
  vh_outlook_state *state;
  float *depths;  /* [face][v][u] */
  vh_tile *tiles; /* [level][face][y][x] */
  vh_images images;
  uint32_t faces, tile_bits, least_readings;
  int32_t tile_counts[2];
  uint32_t *deepest;       /* a scan's: the complement of each pixel's farthest point in range */
  float band, range;       /* the truncation, and the farthest reading of a surface */
  float edges[2][2];       /* [x, y][low, high]: the sides of the view, at depth 1 */
  float edge_slants[2][2]; /* the lengths of (edge, 1) */
} vh_outlook;

/* Many of a scan's pixels lie between its beams. */
VH_INLINE bool vh_is_sparse(const vh_outlook *outlook) { return outlook->faces > 1; }

VH_INLINE size_t vh_tiles_in_level(const vh_outlook *outlook) {
  return (size_t)outlook->faces * (size_t)outlook->tile_counts[0] * (size_t)outlook->tile_counts[1];
}

VH_INLINE vh_tile vh_tile_join(vh_tile p, vh_tile q) {
  vh_tile both = {VH_MIN(p.nearest, q.nearest), VH_MAX(p.farthest, q.farthest)};
  return both;
}

VH_INLINE vh_tile vh_no_tile(void) {
  vh_tile none = {-VH_NO_READING, VH_NO_READING};
  return none;
}

/* ---- Making one ---- */

typedef struct vh_opening {
  vh_outlook_state *state;
  vh_posed_shot posed;
} vh_opening;

/* One element: begins the outlook of a frame. */
VH_INLINE uint64_t vh_pass_open_outlook(const vh_opening *job, size_t only) {
  (void)only;
  job->state->is_open = vh_view_of_shot(&job->posed, job->state->views);
  job->state->deepest = ~0u;
  return 0;
}

VH_INLINE float vh_outlook_reading(const vh_images *images, int u, int v) {
  const float depth = vh_read_depth(images, images->is_float, u, v);
  return images->mask ? vh_mask_depth(images, u, v, depth) : depth;
}

/* One tile of level 0. It also converts its pixels. */
VH_INLINE uint64_t vh_pass_fill_tiles(const vh_outlook *job, size_t tile) {
  const vh_images *images = &job->images;
  const uint32_t across = (uint32_t)job->tile_counts[0], row = (uint32_t)tile / across;
  const int side = 1 << job->tile_bits, face = (int)row / job->tile_counts[1];
  const int left = (int)((uint32_t)tile % across) * side;
  const int top = (int)row % job->tile_counts[1] * side;
  const int right = VH_MIN(left + side, images->width), bottom = VH_MIN(top + side, images->height);
  vh_tile own = vh_no_tile();
  uint32_t readings = 0;
  for (int v = top; v < bottom; v++)
    for (int u = left; u < right; u++) {
      const int stacked = face * images->height + v;
      const float reading = vh_outlook_reading(images, u, stacked);
      const float depth = VH_MIN(reading, job->range + job->band);
      const size_t pixel = (size_t)stacked * (size_t)images->width + (size_t)u;
      float *kept = &job->depths[pixel];
      /* Between a scan's beams, space is free only as far out as they pass through the voxels. */
      const bool is_between = vh_is_sparse(job) && isnan(*kept);
      *kept = is_between ? VH_MIN(depth, images->lens.fx / 2 + job->band) : depth;
      own.nearest = depth > 0 ? VH_MIN(own.nearest, depth) : own.nearest;
      own.farthest = VH_MAX(own.farthest, depth);
      if (vh_is_sparse(job) && !is_between)
        own.farthest = VH_MAX(own.farthest, vh_float_of_bits(~job->deepest[pixel]));
      readings += depth > 0;
    }
  /* Speckle is passed over, but a hole may be a thin or dark object. */
  if (readings * (uint32_t)(side * side) <
      job->least_readings * (uint32_t)((right - left) * (bottom - top)))
    own.nearest = VH_NO_READING;
  job->tiles[tile] = own;
  if (readings) vh_atomic_lower(&job->state->deepest, ~vh_bits_of_float(own.farthest));
  return 0;
}

typedef struct vh_widening {
  vh_outlook outlook;
  uint32_t level;
} vh_widening;

/* One tile of the two levels above `level`. */
VH_INLINE uint64_t vh_pass_widen_tiles(const vh_widening *job, size_t tile) {
  const vh_outlook *outlook = &job->outlook;
  const size_t count = vh_tiles_in_level(outlook);
  const int32_t across = outlook->tile_counts[0], down = outlook->tile_counts[1];
  const int32_t to_right = across - 1 - (int32_t)tile % across;
  const int32_t to_bottom = down - 1 - (int32_t)tile / across % down;
  vh_tile *from = outlook->tiles + job->level * count + tile;
  vh_tile inner = vh_no_tile(), outer = vh_no_tile();
  VH_UNROLL
  for (int y = 0; y < 4; y++) {
    VH_UNROLL
    for (int x = 0; x < 4; x++) {
      const vh_tile part =
          from[VH_MIN(y << job->level, to_bottom) * across + VH_MIN(x << job->level, to_right)];
      outer = vh_tile_join(outer, part);
      if (x < 2 && y < 2) inner = vh_tile_join(inner, part);
    }
  }
  from[count] = inner, from[2 * count] = outer;
  return 0;
}

/* ---- Looking at a ball ---- */

/* The pixels that a ball may cover, as [x, y][low, high] from the image's corner. */
typedef struct vh_cover {
  float sides[2][2];
  float depth; /* of the ball's centre */
  bool is_seen;
} vh_cover;

VH_INLINE void vh_cover_open_wide(vh_cover *cover) {
  for (int a = 0; a < 2; a++)
    cover->sides[a][0] = VH_NO_READING, cover->sides[a][1] = -VH_NO_READING;
}

/* From depth 1 to pixels. A lens bends a side too little to matter between three of its points. */
VH_INLINE void vh_cover_through_lens(const vh_lens *lens, const float *centre, const float *half,
                                     vh_cover *cover) {
  bool is_within = true;
  for (int a = 0; a < 2; a++)
    cover->sides[a][0] = -VH_NO_READING, cover->sides[a][1] = VH_NO_READING;
  VH_NO_UNROLL
  for (int k = 0; k < 9; k++) {
    const int column = k % 3 - 1, row = k / 3 - 1;
    const vh_point2 at =
        vh_point_in_pixels(lens, vh_distort(lens, fmaf((float)column, half[0], centre[0]),
                                            fmaf((float)row, half[1], centre[1])));
    is_within &= at.valid;
    VH_UNROLL
    for (int a = 0; a < 2; a++) {
      cover->sides[a][0] = VH_MIN(cover->sides[a][0], (a ? at.y : at.x) - 0.5f);
      cover->sides[a][1] = VH_MAX(cover->sides[a][1], (a ? at.y : at.x) + 1.5f);
    }
  }
  if (!is_within) vh_cover_open_wide(cover);
}

/* The centre is relative to the view's own block. */
VH_INLINE vh_cover vh_cover_of(const vh_outlook *outlook, const vh_view *view, float x, float y,
                               float z, float radius) {
  const vh_lens *lens = &outlook->images.lens;
  const float focal[2] = {lens->fx, lens->fy}, middle[2] = {lens->cx + 0.5f, lens->cy + 0.5f};
  const float depth = vh_affine(view->projection[2], x, y, z);
  vh_cover cover = {{{0, 0}, {0, 0}}, depth, depth > -radius};
  const bool is_ahead = depth > 1.0625f * radius;
  const float inverse = vh_reciprocal(is_ahead ? depth : 1);
  const float spread = radius * vh_reciprocal(is_ahead ? depth - radius : 1);
  float centre[2], half[2];
  VH_UNROLL
  for (int a = 0; a < 2; a++) {
    const float aside = fmaf(-middle[a], depth, vh_affine(view->projection[a], x, y, z)) *
                        (a ? lens->inverse_fy : lens->inverse_fx);
    cover.is_seen &=
        fmaf(outlook->edges[a][0], depth, -aside) <= radius * outlook->edge_slants[a][0] &&
        fmaf(-outlook->edges[a][1], depth, aside) <= radius * outlook->edge_slants[a][1];
    centre[a] = aside * inverse;
    half[a] = spread * sqrtf(fmaf(centre[a], centre[a], 1));
    const float at = fmaf(centre[a], focal[a], middle[a]), reach = half[a] * fabsf(focal[a]);
    cover.sides[a][0] = at - reach, cover.sides[a][1] = at + reach;
  }
  if (!is_ahead)
    vh_cover_open_wide(&cover);
  else if (lens->distorts && cover.is_seen)
    vh_cover_through_lens(lens, centre, half, &cover);
  return cover;
}

VH_INLINE bool vh_cover_is_whole(const vh_outlook *outlook, const vh_cover *cover) {
  return cover->sides[0][0] >= 0 && cover->sides[0][1] < (float)outlook->images.width &&
         cover->sides[1][0] >= 0 && cover->sides[1][1] < (float)outlook->images.height;
}

/* Bounds the depths in the part of a window that is in the image, widened to whole tiles. A rough
 * answer takes four loads at most, and has only `farthest`. */
VH_INLINE vh_tile vh_cover_depths(const vh_outlook *outlook, uint32_t face, const vh_cover *cover,
                                  bool is_rough) {
  int32_t ends[2][2];
  VH_UNROLL
  for (int k = 0; k < 4; k++) {
    const float last = (float)((k / 2 ? outlook->images.height : outlook->images.width) - 1);
    const float side = VH_MAX(cover->sides[k / 2][k % 2], 0.0f);
    ends[k / 2][k % 2] = (int32_t)VH_MIN(side, last) >> outlook->tile_bits;
  }
  const int32_t wide = ends[0][1] - ends[0][0], high = ends[1][1] - ends[1][0];
  const int32_t span = is_rough ? VH_MAX(wide, high) | 1 : VH_MIN(wide, high) + 1;
  vh_tile all = vh_no_tile();
  if (is_rough && span >> VH_TILE_LEVELS) {
    all.farthest = vh_float_of_bits(~outlook->state->deepest);
    return all;
  }
  const uint32_t level = VH_MIN(vh_highest_bit((uint32_t)span), VH_TILE_LEVELS - 1u);
  const int32_t side = 1 << level, across = outlook->tile_counts[0];
  const int32_t last_x = VH_MAX(ends[0][1] + 1 - side, 0),
                last_y = VH_MAX(ends[1][1] + 1 - side, 0);
  const vh_tile *tiles = outlook->tiles + level * vh_tiles_in_level(outlook) +
                         (size_t)face * (size_t)across * (size_t)outlook->tile_counts[1];
  for (int32_t y = ends[1][0]; y <= ends[1][1]; y += 2 * side)
    for (int32_t x = ends[0][0]; x <= ends[0][1]; x += 2 * side) {
      VH_UNROLL
      for (int k = 0; k < 4; k++)
        all = vh_tile_join(
            all,
            tiles[VH_MIN(y + k / 2 * side, last_y) * across + VH_MIN(x + k % 2 * side, last_x)]);
    }
  return all;
}

/* Whether any voxel of the cube of `side` voxels that begins with a block may have a reading more
 * than `behind` past its centre. VH_OR_WITHIN takes in the voxels that hold a reading. */
#define VH_OR_WITHIN 0.0f
VH_INLINE bool vh_may_see_cube(const vh_outlook *outlook, uint32_t face, const int32_t *key,
                               int side, float behind) {
  const vh_view *view = &outlook->state->views[face];
  const vh_block_origin origin = vh_origin_in_view(view, key);
  const float half = (float)(side - 1) / 2;
  const float radius = 1.77f * (behind > 0 ? half : half + 0.5f); /* a pose may stretch by 1% */
  const vh_cover cover =
      vh_cover_of(outlook, view, origin.x + half, origin.y + half, origin.z + half, radius);
  return cover.is_seen &&
         vh_cover_depths(outlook, face, &cover, true).farthest - (cover.depth - radius) > behind;
}

/* Whether a voxel is seen through with `room` around its centre, to readings more than `behind`
 * past it. A surface may be just outside the image. */
VH_INLINE bool vh_sees_clearly(const vh_outlook *outlook, uint32_t face, vh_block_origin origin,
                               uint32_t voxel, float room, float behind) {
  vh_cover cover =
      vh_cover_of(outlook, &outlook->state->views[face], origin.x + (float)(voxel & 7),
                  origin.y + (float)(voxel >> 3 & 7), origin.z + (float)(voxel >> 6), room);
  /* Far away the room is less than the gap to the next reading, which may be of that surface. */
  for (int a = 0; a < 2; a++) cover.sides[a][0] -= 0.5f, cover.sides[a][1] += 0.5f;
  return vh_cover_is_whole(outlook, &cover) &&
         vh_cover_depths(outlook, face, &cover, false).nearest - cover.depth > behind;
}

#endif
