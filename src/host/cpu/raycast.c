/* Ray casting on the CPU. One ray's samples wait for each other, so the rays of a small patch take
 * their steps together: the shared functions in loops that vectorise, between loops that fetch. */
#include "cpu.h"

#define PATCH_WIDTH 8
#define PATCH_HEIGHT 8
#define RAYS (PATCH_WIDTH * PATCH_HEIGHT)
#define ROWS_PER_RANGE 16

#define EACH_RAY for (int i = 0; i < RAYS; i++)

/* ---- A struct for each ray, stored word by word so that a vector holds one field of many ---- */

typedef uint32_t column[RAYS];
#define COLUMNS(type, name) column name[sizeof(type) / sizeof(uint32_t)]

VH_INLINE void get_words(void *to, column *from, size_t words, int ray) {
  VH_UNROLL_16
  for (size_t w = 0; w < words; w++) memcpy((char *)to + 4 * w, &from[w][ray], 4);
}

VH_INLINE void put_words(column *to, const void *from, size_t words, int ray) {
  VH_UNROLL_16
  for (size_t w = 0; w < words; w++) memcpy(&to[w][ray], (const char *)from + 4 * w, 4);
}

/* Declares `name` as ray i's struct, and stores one back. */
#define GET(type, name, columns)                                                                   \
  type name;                                                                                       \
  get_words(&(name), columns, sizeof(type) / 4, i)
#define PUT(columns, value) put_words(columns, &(value), sizeof(value) / 4, i)

/* ---- Fetching a voxel for each ray ---- */

typedef struct addresses {
  int32_t voxel[3][RAYS];
  uint32_t line[RAYS], tag[RAYS], place[RAYS];
} addresses;

VH_INLINE void set_address(addresses *at, int i, int32_t x, int32_t y, int32_t z) {
  const vh_address address = vh_address_of(x, y, z);
  at->voxel[0][i] = x, at->voxel[1][i] = y, at->voxel[2][i] = z;
  at->line[i] = address.line, at->tag[i] = address.tag, at->place[i] = vh_place_in_block(x, y, z);
}

/* Neighbouring rays ask for the same blocks, so the cursor spares most searches of the map. */
VH_INLINE int32_t block_at(const vh_casting *job, vh_cursor *contested, const addresses *at,
                           int i) {
  const uint64_t line = job->state->directory[at->line[i]];
  if (!vh_line_is_contested(line)) return vh_line_block(line, at->tag[i]);
  int32_t voxel[3];
  VH_EACH_AXIS(a) voxel[a] = at->voxel[a][i] - vh_local_excess(&job->view, a);
  return vh_cursor_seek(contested, &job->field, voxel);
}

/* ---- A patch ---- */

typedef struct patch {
  COLUMNS(vh_ray, rays);
  COLUMNS(vh_march, marches);
  COLUMNS(vh_place_in_grid, places);
  COLUMNS(vh_cell, cells);
  COLUMNS(vh_reading, readings);
  COLUMNS(vh_hit, hits);
  float ranges[RAYS];
  int32_t may_leap[RAYS], is_hit[RAYS];
  uint64_t samples[RAYS];
  uint32_t colors[RAYS];
  uint64_t words[2][8][RAYS];      /* of each cell */
  uint32_t slices[VH_SLICE_WORDS]; /* of all its tiles together */
  vh_cursor contested;
  bool any_partial; /* of the hits' cells */
} patch;

VH_INLINE int32_t least_of(const int32_t *values) {
  int32_t least = INT32_MAX;
  EACH_RAY least = VH_MIN(least, values[i]);
  return least;
}

/* Rays past the image's edge repeat the last. */
VH_INLINE void aim_rays(const vh_casting *job, patch *p, bool distorts, int left, int top) {
  int32_t tiles[RAYS];
  EACH_RAY {
    const int u = VH_MIN(left + i % PATCH_WIDTH, job->width - 1);
    const int v = VH_MIN(top + i / PATCH_WIDTH, job->height - 1);
    const vh_ray ray =
        vh_ray_of(&job->view, job->limits, vh_pixel_across(&job->lens, distorts, u, v));
    PUT(p->rays, ray);
    tiles[i] = vh_tile_at(&job->tiling, ray.across);
  }
  const size_t stride = vh_tile_count(&job->tiling);
  memset(p->slices, 0, sizeof p->slices);
  for (;;) { /* each tile once */
    const int32_t tile = least_of(tiles);
    if (tile == INT32_MAX) return;
    EACH_RAY tiles[i] = tiles[i] == tile ? INT32_MAX : tiles[i];
    for (size_t word = 0; word < VH_SLICE_WORDS; word++)
      p->slices[word] |= job->tiling.slices[word * stride + (size_t)tile];
  }
}

VH_INLINE bool any_of(const int32_t *flags) {
  int32_t any = false;
  EACH_RAY any |= flags[i];
  return any;
}

#define RANGE_COLUMN (offsetof(vh_march, range) / sizeof(uint32_t))

/* Moves the rays that may leap past the slices that are empty for the whole patch. */
VH_INLINE void skip_slices(patch *p) {
  int32_t *ranges = (int32_t *)p->marches[RANGE_COLUMN], leaping[RAYS];
  EACH_RAY leaping[i] = vh_pick(p->may_leap[i], ranges[i], INT32_MAX);
  const int32_t landing = vh_next_stretch(p->slices, 1, least_of(leaping)).start;
  EACH_RAY ranges[i] = VH_MAX(ranges[i], vh_pick(p->may_leap[i], landing, 0));
}

VH_INLINE void skip_blocks(const vh_casting *job, patch *p) {
  EACH_RAY {
    GET(vh_ray, ray, p->rays);
    GET(vh_march, march, p->marches);
    const int32_t past = vh_range_past_block(&job->view, &ray, march.last);
    p->marches[RANGE_COLUMN][i] = (uint32_t)vh_pick(p->may_leap[i], past, march.range);
  }
}

/* Takes a sample and a step. A ray that has crossed or ended stays; returns false if all did. */
VH_INLINE bool step_rays(const vh_casting *job, patch *p) {
  int32_t blocks[RAYS], moves[RAYS];
  COLUMNS(vh_march, stepped);
  addresses at;
  EACH_RAY {
    GET(vh_ray, ray, p->rays);
    GET(vh_march, march, p->marches);
    int32_t voxel[3];
    vh_ray_voxel(&job->view, &ray, VH_MIN(march.range, ray.end), voxel);
    set_address(&at, i, voxel[0], voxel[1], voxel[2]);
  }
  EACH_RAY {
    blocks[i] = block_at(job, &p->contested, &at, i);
    p->samples[i] = vh_word_of(job->field.shapes, blocks[i], at.place[i]);
  }
  EACH_RAY {
    GET(vh_ray, ray, p->rays);
    GET(vh_march, march, p->marches);
    const vh_ray_sample here = vh_ray_sample_of(&job->field, p->samples[i]);
    const vh_march next = vh_march_step(march, here, job->levels_per_stride);
    PUT(stepped, next);
    moves[i] = (march.range <= ray.end) & !vh_march_crosses(&march, here);
    p->may_leap[i] = moves[i] & (blocks[i] < 0) & vh_march_may_leap(&next);
  }
  for (size_t w = 0; w < sizeof(vh_march) / sizeof(uint32_t); w++)
    EACH_RAY p->marches[w][i] ^= (p->marches[w][i] ^ stepped[w][i]) & (uint32_t)-moves[i];
  return any_of(moves);
}

/* Leaves each ray's crossing in `ranges`. */
VH_INLINE void march_rays(const vh_casting *job, patch *p) {
  EACH_RAY {
    GET(vh_ray, ray, p->rays);
    const vh_march march = vh_march_start(&ray);
    PUT(p->marches, march);
    p->may_leap[i] = true;
  }
  skip_slices(p);
  while (step_rays(job, p)) {
    if (!any_of(p->may_leap)) continue;
    skip_blocks(job, p);
    skip_slices(p);
  }
  EACH_RAY {
    GET(vh_ray, ray, p->rays);
    GET(vh_march, march, p->marches);
    const float crossing = vh_crossing_range(&march, vh_sums_of(p->samples[i]));
    p->is_hit[i] = march.range <= ray.end;
    p->ranges[i] = march.range <= ray.end ? crossing : 0;
  }
}

/* Fetches one of the two words of each voxel of the cells of the rays that want it. */
VH_INLINE void fetch_cells(const vh_casting *job, patch *p, int word, const int32_t *wanted) {
  int listed[RAYS], count = 0;
  EACH_RAY listed[count] = i, count += wanted[i];
  for (int k = 0; k < 8 && count; k++) {
    addresses at;
    EACH_RAY {
      GET(vh_place_in_grid, place, p->places);
      const int32_t *first = place.first;
      set_address(&at, i, first[0] + (k & 1), first[1] + (k >> 1 & 1), first[2] + (k >> 2));
    }
    for (int n = 0; n < count; n++) {
      const int i = listed[n];
      p->words[word][k][i] = vh_word_of(word ? job->field.tints : job->field.shapes,
                                        block_at(job, &p->contested, &at, i), at.place[i]);
    }
  }
}

/* Reads the grid at each ray's range. */
VH_INLINE void read_cells(const vh_casting *job, patch *p, bool is_first) {
  int32_t is_new[RAYS], any_new = false, any_partial = false;
  EACH_RAY {
    GET(vh_ray, ray, p->rays);
    GET(vh_place_in_grid, before, p->places);
    const vh_place_in_grid place = vh_place_on_ray(&job->view, &ray, p->ranges[i]);
    any_new |= is_new[i] = p->is_hit[i] & (is_first | !vh_is_same_cell(&place, &before));
    PUT(p->places, place);
  }
  if (any_new) {
    fetch_cells(job, p, 0, is_new);
    EACH_RAY {
      uint64_t shapes[8];
      VH_EACH_CORNER(k) shapes[k] = p->words[0][k][i];
      const vh_cell cell = vh_cell_of(&job->field, shapes);
      PUT(p->cells, cell);
    }
  }
  EACH_RAY {
    GET(vh_place_in_grid, place, p->places);
    GET(vh_cell, cell, p->cells);
    const vh_reading reading = vh_read_whole_cell(&cell, place.within);
    PUT(p->readings, reading);
    any_partial |= p->is_hit[i] & !vh_cell_is_whole(&cell);
  }
  p->any_partial = any_partial;
  if (!any_partial) return;
  EACH_RAY {
    GET(vh_place_in_grid, place, p->places);
    GET(vh_cell, cell, p->cells);
    const vh_reading reading = vh_cell_read(&cell, place.within);
    PUT(p->readings, reading);
  }
}

VH_INLINE void refine_rays(const vh_casting *job, patch *p) {
  for (int step = 0;; step++) {
    if (step < VH_NEWTON_STEPS || vh_needs_last_cell(job) || p->any_partial)
      read_cells(job, p, step == 0);
    if (step == VH_NEWTON_STEPS) break;
    EACH_RAY {
      GET(vh_ray, ray, p->rays);
      GET(vh_reading, reading, p->readings);
      p->ranges[i] += vh_newton_step(&ray, &reading, step);
    }
  }
  EACH_RAY {
    GET(vh_ray, ray, p->rays);
    GET(vh_cell, cell, p->cells);
    p->is_hit[i] &= (cell.observed != 0) & vh_is_within(job->limits, &ray, p->ranges[i]);
  }
}

VH_INLINE void shade_hits(const vh_casting *job, patch *p) {
  EACH_RAY {
    GET(vh_ray, ray, p->rays);
    GET(vh_reading, reading, p->readings);
    vh_hit hit = {.depth_m = vh_hit_depth(job, &ray, p->ranges[i])};
    VH_EACH_AXIS(a) hit.vertex[a] = vh_hit_vertex(job, &job->view, &ray, p->ranges[i], a);
    vh_hit_normal(job, &job->view, &ray, reading.gradient, hit.normal);
    PUT(p->hits, hit);
  }
  for (size_t w = 0; w < sizeof(vh_hit) / 4; w++)
    EACH_RAY p->hits[w][i] &= 0 - (uint32_t)p->is_hit[i];
  if (!job->outputs.colors) return;
  fetch_cells(job, p, 1, p->is_hit);
  EACH_RAY {
    GET(vh_place_in_grid, place, p->places);
    GET(vh_cell, cell, p->cells);
    vh_voxel voxels[8];
    VH_EACH_CORNER(k) voxels[k] = (vh_voxel){p->words[0][k][i], p->words[1][k][i]};
    p->colors[i] = vh_cell_color(&cell, place.within, voxels) & (0 - (uint32_t)p->is_hit[i]);
  }
}

VH_INLINE void write_patch(const vh_casting *job, patch *p, int left, int top) {
  for (int y = 0; y < VH_MIN(PATCH_HEIGHT, job->height - top); y++)
    for (int x = 0; x < VH_MIN(PATCH_WIDTH, job->width - left); x++) {
      const int i = y * PATCH_WIDTH + x;
      const size_t pixel = (size_t)(top + y) * (size_t)job->width + (size_t)(left + x);
      GET(vh_hit, hit, p->hits);
      vh_hit_write(job, &hit, pixel);
      if (job->outputs.colors) vh_color_write(job->outputs.colors, pixel, p->colors[i]);
    }
}

VH_INLINE uint64_t cast_patches_body(const vh_casting *given, size_t begin, size_t end) {
  const vh_casting job = *given;
  VH_ALIGNED(64) patch p = {.contested = vh_cursor_start()};
  for (int left = 0; left < job.width; left += PATCH_WIDTH)
    for (int top = (int)begin; top < (int)end; top += PATCH_HEIGHT) {
      if (job.lens.distorts)
        aim_rays(&job, &p, true, left, top);
      else
        aim_rays(&job, &p, false, left, top);
      march_rays(&job, &p);
      refine_rays(&job, &p);
      shade_hits(&job, &p);
      write_patch(&job, &p, left, top);
    }
  return 0;
}
VH_VECTORISED(cast_patches)

/* Patches do not keep their voxels' numbers, so a cast that returns those goes pixel by pixel. */
VH_INLINE uint64_t cast_pixels_body(const vh_casting *given, size_t begin, size_t end) {
  const vh_casting job = *given;
  const vh_view *view = job.pose && job.state->pose_fault ? NULL : &job.view;
  for (int u = 0; u < job.width; u++)
    for (int v = (int)begin; v < (int)end; v++) vh_cast_pixel(&job, view, u, v);
  return 0;
}
VH_VECTORISED(cast_pixels)

/* The pose is in the state if it came from the GPU of a grid with a budget. */
void vh_cpu_cast(vh_call *call, const vh_casting *job) {
  vh_casting own = *job;
  const bool is_blind = own.pose && own.state->pose_fault;
  if (own.pose && !is_blind) own.view = own.state->view;
  vh_cpu_for(call,
             own.outputs.voxels || own.outputs.shares || is_blind ? cast_pixels : cast_patches,
             &own, (size_t)own.height, ROWS_PER_RANGE);
}
