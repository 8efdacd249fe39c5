/* Each rank draws a strip of the picture, from a field of the blocks that are in range of it. */
#include "slice.h"

#include "base/system.h"
#include "cluster/exchange.h"
#include "cluster/ranks.h"
#include "formats/picture.h"
#include "occupancy.h"

#include <math.h>
#include <stdlib.h>

enum { ZERO_VALUE = 32768, RANGE_VALUES = 32767, SIDE = VH_BLOCK_SIDE };

typedef struct picture {
  const char *file;
  slice_plane plane;
  int across, right, up; /* the world's axes */
  double voxel_m, range_m;
  int reach;         /* blocks farther from a point than this cannot change its distance */
  vh_block_box slab; /* those that can change a pixel */
  int top;           /* the key of the first rows, along `up` */
  vh_slice whole;
  uint16_t *values;
} picture;

static double range_of(const fuse_job *job) {
  const double voxel_m = job->summary.voxel_size_m, given = job->options->slice.range_m;
  return given != 0 ? given : fmin(fmax(2, 10 * voxel_m), 100 * voxel_m);
}

static bool open_field(const fuse_job *job, vh_grid *grid, vh_esdf **field, failure *why) {
  const vh_esdf_options options = {sizeof options, .min_views = job->options->min_views};
  return vh_esdf_create(grid, range_of(job), &options, field) == VH_OK ||
         FAIL(why, "--slice-range: %s", vh_last_error());
}

bool check_slice(const fuse_job *job, failure *why) {
  vh_esdf *field = NULL;
  const bool ok = !job->options->slice.file || open_field(job, job->grid, &field, why);
  vh_esdf_destroy(field);
  return ok;
}

/* ---- Where it lies ---- */

/* A camera's own vertical is its y axis, and a scanner's its z. */
static slice_plane level_plane(const fuse_job *job) {
  const trajectory *path = &job->path;
  const int upright = recording_frame(job->source, 0)->sensor->gives_points ? 2 : 1;
  double vertical[3] = {0}, middle[3] = {0};
  for (size_t i = 0; i < 3 * path->count; i++) {
    const double *row = path->points[i / 3].world_from_camera + i % 3 * 4;
    vertical[i % 3] += row[upright], middle[i % 3] += row[3] / (double)path->count;
  }
  int axis = 2;
  for (int a = 0; a < 2; a++)
    if (fabs(vertical[a]) > fabs(vertical[axis])) axis = a;
  return (slice_plane){"xyz"[axis], middle[axis], middle[axis]};
}

static int32_t key_at(const picture *p, double metres) {
  return (int32_t)fmax(fmin(floor(metres / p->voxel_m / SIDE), 2 * KEY_LIMIT), -2 * KEY_LIMIT);
}

static picture plan(const fuse_job *job) {
  const slice_options *options = &job->options->slice;
  picture p = {.file = options->file,
               .plane = options->plane.axis ? options->plane : level_plane(job),
               .voxel_m = job->summary.voxel_size_m,
               .range_m = range_of(job),
               .slab = all_of_space()};
  p.across = p.plane.axis - 'x', p.right = p.across == 0, p.up = p.across == 2 ? 1 : 2;
  /* Interpolation looks a little past the range, and a surface voxel depends on its neighbours. */
  p.reach = (int)ceil((p.range_m / p.voxel_m + 5) / SIDE);
  p.slab.min[p.across] = key_at(&p, p.plane.from_m) - p.reach;
  p.slab.max[p.across] = key_at(&p, p.plane.to_m) + p.reach + 1;
  return p;
}

/* Together. Pixels are on voxel centres, with the world's later axis upward, as on a map. */
static bool place(picture *p, block_list blocks, failure *why) {
  double reaches[2][3] = {{-INFINITY, -INFINITY, -INFINITY}, {-INFINITY, -INFINITY, -INFINITY}};
  double *below = reaches[0], *above = reaches[1];
  for (size_t i = 0; i < blocks.count; i++)
    for (int a = 0; a < 3; a++) {
      below[a] = fmax(below[a], p->reach - coordinate_of(blocks.codes[i], a));
      above[a] = fmax(above[a], p->reach + coordinate_of(blocks.codes[i], a) + 1);
    }
  greatest_over_ranks((double *)reaches, 6);
  if (isinf(above[0]))
    return FAIL(why, "%s: nothing was fused within %g m of %c=%g; choose a plane with --slice-at",
                p->file, p->range_m, p->plane.axis, p->plane.from_m);
  const double block_m = SIDE * p->voxel_m;
  const double from_m = fmax(p->plane.from_m, -below[p->across] * block_m);
  const double span_m = fmax(fmin(p->plane.to_m, above[p->across] * block_m) - from_m, 0);
  const double width = SIDE * (below[p->right] + above[p->right]);
  const double height = SIDE * (below[p->up] + above[p->up]), steps = ceil(span_m / p->voxel_m);
  if (fmax(width, height) > VH_MAX_IMAGE_SIDE || steps >= VH_ESDF_MAX_LAYERS)
    return FAIL(why, "%s: %.0f x %.0f x %.0f voxels are too many to draw; use a larger --voxel",
                p->file, width, height, steps + 1);
  vh_slice *whole = &p->whole;
  *whole = (vh_slice){sizeof *whole, (int)width, (int)height, .layers = (int)steps + 1};
  whole->origin_m[p->right] = -below[p->right] * block_m + p->voxel_m / 2;
  whole->origin_m[p->up] = above[p->up] * block_m - p->voxel_m / 2;
  whole->origin_m[p->across] = from_m;
  whole->column_step_m[p->right] = p->voxel_m, whole->row_step_m[p->up] = -p->voxel_m;
  whole->layer_step_m[p->across] = span_m / fmax(steps, 1);
  p->top = (int)above[p->up] - 1;
  return true;
}

/* ---- Drawing, a band of one block's height at a time, which is the same for any ranks ---- */

static int first_band(const picture *p, int rank) {
  return (int)((int64_t)p->whole.height / SIDE * rank / rank_count());
}

/* Together: makes a grid of the blocks that this rank's strip needs. */
static bool collect_strip(const fuse_job *job, const picture *p, block_list blocks, vh_grid **strip,
                          failure *why) {
  vh_grid_options options = {.struct_size = sizeof options};
  vh_grid_get_options(job->grid, &options);
  options.capacity = 0;
  const bool made = succeeded(vh_grid_create(job->context, p->voxel_m, &options, strip),
                              "create a grid for the slice", why);
  courier post = {.source = job->grid, .target = *strip, .ok = made, .why = why};
  vh_block_box *boxes = must_allocate(rank_count(), sizeof *boxes);
  for (int rank = 0; rank < rank_count(); rank++) {
    boxes[rank] = p->slab;
    boxes[rank].min[p->up] = p->top + 1 - first_band(p, rank + 1) - p->reach;
    boxes[rank].max[p->up] = p->top + 1 - first_band(p, rank) + p->reach;
  }
  send_blocks(&post, blocks, boxes);
  free(boxes);
  return post.ok;
}

static bool draw_strip(const picture *p, vh_esdf *field, uint16_t *values, failure *why) {
  const size_t pixels = (size_t)SIDE * (size_t)p->whole.width;
  vh_slice band = p->whole;
  band.height = SIDE, band.distances_m = must_allocate(pixels, sizeof(float));
  vh_status status = vh_esdf_update(field);
  for (int b = first_band(p, own_rank()); !status && b < first_band(p, own_rank() + 1); b++) {
    band.origin_m[p->up] = p->whole.origin_m[p->up] - b * SIDE * p->voxel_m;
    status = vh_esdf_slice(field, &band);
    for (size_t i = 0; i < pixels; i++)
      *values++ = (uint16_t)(ZERO_VALUE + lround(band.distances_m[i] / p->range_m * RANGE_VALUES));
  }
  free(band.distances_m);
  return !status || FAIL(why, "%s: %s; try a shorter --slice-range", p->file, vh_last_error());
}

/* Together. */
static bool draw(const fuse_job *job, picture *p, block_list blocks, failure *why) {
  const size_t bands = (size_t)(first_band(p, own_rank() + 1) - first_band(p, own_rank()));
  size_t pixels = bands * SIDE * (size_t)p->whole.width;
  uint16_t *own = must_allocate(pixels, sizeof *own);
  vh_grid *strip = NULL;
  vh_esdf *field = NULL;
  const bool ok = all_succeeded((rank_count() == 1 || collect_strip(job, p, blocks, &strip, why)) &&
                                    open_field(job, strip ? strip : job->grid, &field, why) &&
                                    draw_strip(p, field, own, why),
                                why);
  vh_esdf_destroy(field);
  vh_grid_destroy(strip);
  if (ok) p->values = gather_from_ranks(own, pixels, sizeof *own, &pixels);
  free(own);
  return ok;
}

/* ---- The files ---- */

static void put_vector(FILE *file, const char *key, const double *v) {
  fprintf(file, "  \"%s\": [%.15g, %.15g, %.15g],\n", key, v[0], v[1], v[2]);
}

static bool write_placement(FILE *file, const void *contents) {
  const picture *p = contents;
  fprintf(file, "{\n  \"width\": %d,\n  \"height\": %d,\n  \"resolution_m\": %.15g,\n",
          p->whole.width, p->whole.height, p->voxel_m);
  put_vector(file, "origin_m", p->whole.origin_m);
  put_vector(file, "column_step_m", p->whole.column_step_m);
  put_vector(file, "row_step_m", p->whole.row_step_m);
  fprintf(file, "  \"axis\": \"%c\",\n  \"from_m\": %.15g,\n  \"to_m\": %.15g,\n", p->plane.axis,
          p->plane.from_m, p->plane.to_m);
  fprintf(file, "  \"range_m\": %.15g,\n  \"zero_value\": %d,\n  \"m_per_value\": %.15g\n}\n",
          p->range_m, ZERO_VALUE, p->range_m / RANGE_VALUES);
  return !ferror(file);
}

static bool write_files(const fuse_job *job, const picture *p, failure *why) {
  return own_rank() ||
         (save_png(p->file, p->whole.width, p->whole.height, GREY_16, p->values, why) &&
          write_output(job->options->slice.placement, write_placement, p, why));
}

bool save_slice(const fuse_job *job, failure *why) {
  picture p = plan(job);
  block_list held = {0};
  bool ok = all_succeeded(list_blocks(job->grid, VH_BLOCKS_OBSERVED, &held, why), why);
  /* Meshing may have left copies of other ranks' blocks. */
  const block_list near = blocks_in_box(held, &p.slab);
  const block_list own = blocks_in_box(near, job->regions ? &job->regions[own_rank()] : &p.slab);
  ok = ok && place(&p, own, why) && draw(job, &p, own, why) &&
       all_succeeded(write_files(job, &p, why), why);
  ok = ok && (!job->options->occupancy || save_occupancy(job, &p.whole, why));
  free(p.values), free(own.codes), free(near.codes), free(held.codes);
  return ok;
}
