#include "scene.h"

#include "optics.h"

scene ball_and_wall(vec centre) {
  return (scene){centre, 0.2, .wall_normal = unit((vec){0.3, -0.2, -1}), .wall_behind_m = 0.3};
}

double scene_color(const scene *s, vec point, int channel) {
  vec p = minus(point, s->centre);
  const double along[3] = {p.x + 0.2, p.y, p.z - 0.2};
  return fmin(fmax(128 + 200 * along[channel], 0), 255);
}

vec across_rod(const scene *s, vec v) { return add_scaled(v, -dot(v, s->rod_axis), s->rod_axis); }

/* The multiple of `ray` at which it first meets the scene, or infinity. */
static double cast(const scene *s, vec eye, vec ray) {
  vec from = minus(eye, s->centre), p = across_rod(s, from), d = across_rod(s, ray);
  double nearest = INFINITY, approach = -dot(ray, s->wall_normal);
  if (approach > 0) nearest = (dot(from, s->wall_normal) + s->wall_behind_m) / approach;
  double b = dot(p, d), square = b * b - dot(d, d) * (dot(p, p) - s->radius_m * s->radius_m);
  if (s->radius_m > 0 && square > 0 && b < 0)
    nearest = fmin(nearest, (-b - sqrt(square)) / dot(d, d));
  return nearest;
}

pose looking_at(vec target, vec offset) {
  vec eye = add_scaled(target, 1, offset), z = unit(minus(target, eye));
  vec x = unit(cross((vec){0.21, 0.93, 0.13}, z)), y = cross(z, x);
  return (pose){{x.x, y.x, z.x, eye.x, x.y, y.y, z.y, eye.y, x.z, y.z, z.z, eye.z, 0, 0, 0, 1}};
}

vec pose_apply(const double *world_from_camera, vec point) {
  double out[3];
  for (size_t i = 0; i < 3; i++) {
    const double *row = world_from_camera + 4 * i;
    out[i] = dot((vec){row[0], row[1], row[2]}, point) + row[3];
  }
  return (vec){out[0], out[1], out[2]};
}

vh_camera centred_camera(int width, int height, double focal_length) {
  return (vh_camera){width,
                     height,
                     focal_length,
                     1.03 * focal_length,
                     .cx = width / 2.0 - 0.3,
                     .cy = height / 2.0 - 0.6};
}

typedef struct layout {
  size_t pixel_bytes, stride;
  const vh_camera *camera;
} layout;

static layout make_layout(const vh_camera *camera, size_t pixel_bytes, size_t stride) {
  return (layout){pixel_bytes, stride ? stride : pixel_bytes * (size_t)camera->width, camera};
}

static layout depth_layout(const vh_frame *frame) {
  return make_layout(&frame->camera, frame->depth_type == VH_DEPTH_UINT16 ? 2 : 4,
                     frame->depth_stride_bytes);
}

const vh_camera *frame_color_camera(const vh_frame *frame) {
  return frame->color_camera.width ? &frame->color_camera : &frame->camera;
}

static layout color_layout(const vh_frame *frame) {
  return make_layout(frame_color_camera(frame), frame->color_type < VH_COLOR_RGBA8 ? 3 : 4,
                     frame->color_stride_bytes);
}

static layout mask_layout(const vh_frame *frame) {
  return make_layout(&frame->camera, 1, frame->mask_stride_bytes);
}

static size_t pixel_offset(layout l, int u, int v) {
  return (size_t)v * l.stride + (size_t)u * l.pixel_bytes;
}

static size_t image_bytes(layout l) {
  return pixel_offset(l, l.camera->width, l.camera->height - 1);
}

static size_t channel_offset(const vh_frame *frame, int u, int v, int channel) {
  bool reversed = frame->color_type == VH_COLOR_BGR8 || frame->color_type == VH_COLOR_BGRA8;
  return pixel_offset(color_layout(frame), u, v) + (size_t)(reversed ? 2 - channel : channel);
}

static double units_per_m(const vh_frame *frame) {
  if (frame->depth_units_per_m > 0) return frame->depth_units_per_m;
  return frame->depth_type == VH_DEPTH_UINT16 ? 1000 : 1;
}

double frame_depth_m(const vh_frame *frame, int u, int v) {
  if (frame->mask && !frame->mask[pixel_offset(mask_layout(frame), u, v)]) return 0;
  const void *pixel = (const char *)frame->depth + pixel_offset(depth_layout(frame), u, v);
  bool is_float = frame->depth_type == VH_DEPTH_FLOAT32;
  double raw = is_float ? (double)*(const float *)pixel : *(const uint16_t *)pixel;
  double depth_m = raw / units_per_m(frame),
         limit = frame->max_depth_m > 0 ? frame->max_depth_m : 4;
  return depth_m > 0 && depth_m <= limit && (is_float || raw < 65535) ? depth_m : 0;
}

uint8_t frame_color(const vh_frame *frame, int u, int v, int channel) {
  return frame->color[channel_offset(frame, u, v, channel)];
}

/* A pixel with no reading takes any of the values that mean so. */
static void store_depth(const vh_frame *frame, void *pixel, double depth_m, rng *r) {
  static const float blanks[] = {0, -0.0f, -0.7f, NAN, INFINITY, -INFINITY};
  double raw = depth_m * units_per_m(frame);
  if (frame->depth_type == VH_DEPTH_FLOAT32)
    *(float *)pixel =
        raw > 0 && isfinite(raw) ? (float)raw : blanks[random_below(r, COUNT_OF(blanks))];
  else
    *(uint16_t *)pixel =
        (uint16_t)(raw > 0 && raw < 65535 ? round(raw) : 65535.0 * (double)random_below(r, 2));
}

/* Near a lens's fold, a pixel may or may not count, so it gets no reading. Past the fold it gets
 * one, which must not count. */
static double measure(const scene *s, const vh_camera *c, pose from, int u, int v) {
  const vec eye = pose_apply(from.m, (vec){0, 0, 0}), ray = lens_ray(c, u, v);
  if (ray.z == 0) return 0.8;
  return lens_stretch(c, ray) < 0.4 ? INFINITY : cast(s, eye, minus(pose_apply(from.m, ray), eye));
}

/* Also sets the frame's `color_from_depth`. */
static void paint(const scene *s, vec offset, pose from, vh_frame *frame, uint8_t *color) {
  const bool is_moved = length(offset) > 0;
  const pose in_depth = is_moved ? looking_at((vec){0, 0, 1}, minus(offset, (vec){0, 0, 1}))
                                 : (pose){{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}};
  for (size_t i = 0; i < 3 && is_moved; i++) {
    const vec axis = {in_depth.m[i], in_depth.m[4 + i], in_depth.m[8 + i]};
    memcpy(frame->color_from_depth + 4 * i, &axis, sizeof axis);
    frame->color_from_depth[4 * i + 3] = -dot(axis, offset), frame->color_from_depth[15] = 1;
  }
  const vh_camera *c = frame_color_camera(frame);
  const vec eye = pose_apply(from.m, offset);
  for (int v = 0; v < c->height; v++)
    for (int u = 0; u < c->width; u++) {
      const vec ray = minus(pose_apply(from.m, pose_apply(in_depth.m, lens_ray(c, u, v))), eye);
      const double z = cast(s, eye, ray);
      for (int channel = 0; channel < 3 && isfinite(z); channel++)
        color[channel_offset(frame, u, v, channel)] =
            (uint8_t)lround(scene_color(s, add_scaled(eye, z, ray), channel));
    }
}

static void add_mask(vh_frame *frame, size_t percent, rng *r) {
  frame->mask_stride_bytes = (size_t)frame->camera.width + 3;
  const size_t bytes = image_bytes(mask_layout(frame));
  uint8_t *mask = allocate(bytes, 1);
  for (size_t i = 0; i < bytes; i++)
    mask[i] = random_below(r, 100) < percent ? 0 : (uint8_t)(1 + random_below(r, 255));
  frame->mask = mask;
}

vh_frame render(const scene *s, const sensor *with, pose from, uint64_t seed) {
  const vh_camera *c = &with->camera;
  vh_frame frame = {.struct_size = sizeof frame,
                    .camera = *c,
                    .depth_type = with->depth_type,
                    .depth_units_per_m = with->units_per_m,
                    .max_depth_m = with->max_depth_m,
                    .color_type = with->color_type,
                    .color_camera = with->color_camera};
  if (with->depth_padding)
    frame.depth_stride_bytes = depth_layout(&frame).stride + with->depth_padding;
  if (with->color_padding)
    frame.color_stride_bytes = color_layout(&frame).stride + with->color_padding;
  size_t depth_bytes = image_bytes(depth_layout(&frame));
  size_t color_bytes = image_bytes(color_layout(&frame));
  uint8_t *depth = allocate(depth_bytes, 1), *color = allocate(color_bytes, 1);
  /* Padding that is taken for a pixel reads as 0.77 m in millimetres, or as a float 0.75 m. */
  memset(depth, with->depth_type == VH_DEPTH_UINT16 ? 3 : 0x3f, depth_bytes);
  memset(color, 0xee, color_bytes);

  rng r = {seed};
  for (int v = 0; v < c->height; v++)
    for (int u = 0; u < c->width; u++) {
      double z = measure(s, c, from, u, v),
             noise = random_between(&r, -with->noise_m, with->noise_m);
      bool missing = random_below(&r, 100) < with->percent_missing;
      store_depth(&frame, depth + pixel_offset(depth_layout(&frame), u, v), missing ? 0 : z + noise,
                  &r);
    }
  paint(s, with->color_offset, from, &frame, color);
  if (with->percent_masked) add_mask(&frame, with->percent_masked, &r);
  frame.world_from_camera = memcpy(allocate(1, sizeof from), &from, sizeof from);
  frame.depth = depth;
  frame.color = with->no_color ? NULL : color;
  if (with->no_color) free(color);
  return frame;
}

void frame_free(vh_frame *frame) {
  free((void *)frame->world_from_camera), free((void *)frame->depth), free((void *)frame->color);
  free((void *)frame->mask);
}

static void swap_bytes(const void *first, const void *second, size_t bytes) {
  uint8_t *a = (uint8_t *)first, *b = (uint8_t *)second;
  for (size_t i = 0; i < bytes; i++) {
    uint8_t kept = a[i];
    a[i] = b[i], b[i] = kept;
  }
}

void frame_swap(vh_frame *a, vh_frame *b) {
  swap_bytes(a->world_from_camera, b->world_from_camera, sizeof(pose));
  swap_bytes(a->depth, b->depth, image_bytes(depth_layout(a)));
  swap_bytes(a->color, b->color, image_bytes(color_layout(a)));
}

vh_frame frame_place(stage *s, const vh_frame *frame, bool pose_too) {
  vh_frame placed = *frame;
  layout depth = depth_layout(frame);
  placed.depth = stage_in(s, frame->depth, image_bytes(depth), depth.pixel_bytes);
  placed.color = stage_in(s, frame->color, image_bytes(color_layout(frame)), 1);
  placed.mask = stage_in(s, frame->mask, image_bytes(mask_layout(frame)), 1);
  if (pose_too) placed.world_from_camera = stage_in(s, frame->world_from_camera, sizeof(pose), 8);
  return placed;
}

void fuse_placed(vh_context *context, vh_grid *grid, const vh_frame *frame, placement where) {
  static uint64_t calls;
  static pose on_host;
  stage s = {.context = context, .where = where, .random = {++calls}};
  vh_frame copy = *frame;
  copy.world_from_camera = memcpy(on_host.m, frame->world_from_camera, sizeof on_host);
  vh_frame placed = frame_place(&s, &copy, where == SHIFTED || where == MIXED);
  OK(vh_grid_fuse(grid, &placed));
  memset(&on_host, 0, sizeof on_host);
  stage_free(&s);
}

vh_grid *open_grid(vh_context *context, double voxel_size_m, vh_grid_options options) {
  options.struct_size = sizeof options;
  vh_grid *grid = NULL;
  OK(vh_grid_create(context, voxel_size_m, &options, &grid));
  return grid;
}

vh_grid_stats stats_of(const vh_grid *grid) {
  vh_grid_stats stats = {.struct_size = sizeof stats};
  OK(vh_grid_get_stats(grid, &stats));
  return stats;
}
