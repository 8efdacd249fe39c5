#include "model.h"

#include "optics.h"

/* The least and the most that each field of a voxel may be, or may gain. */
typedef struct span {
  uint32_t low[FIELDS], high[FIELDS];
} span;

typedef struct view {
  const grid_model *model;
  const vh_frame *frame;
  vec eye, camera_from_world[3];
  double slack_m; /* some roundings of a float as large as the view */
  double first_block[3], last_block[3];
  vec *rays; /* of each pixel */
} view;

typedef struct outcome {
  span gain;
  bool may_be_in_band, may_be_outside;
} outcome;

grid_model grid_model_create(double voxel_size_m, vh_grid_options options) {
  vh_map_options blocks = options_for(INT32X3, 1);
  blocks.value_bytes[0] = VH_BLOCK_VOXELS * sizeof(span);
  double truncation = options.truncation_voxels > 0 ? options.truncation_voxels : 4;
  return (grid_model){voxel_size_m, truncation * voxel_size_m, options.depth_only,
                      model_create(&blocks)};
}

void grid_model_destroy(grid_model *m) { model_destroy(&m->blocks); }

static void enclose(view *w, vec in_camera) {
  vec p = pose_apply(w->frame->world_from_camera, in_camera);
  const double position[3] = {p.x, p.y, p.z}, voxel = w->model->voxel_size_m;
  for (int a = 0; a < 3; a++) {
    w->first_block[a] = fmin(w->first_block[a], floor((position[a] / voxel - 1) / VH_BLOCK_SIDE));
    w->last_block[a] = fmax(w->last_block[a], floor((position[a] / voxel + 1) / VH_BLOCK_SIDE));
  }
  w->slack_m = fmax(w->slack_m, 1e-6 * (length(in_camera) + 2 * VH_BLOCK_SIDE * voxel));
}

/* The box of blocks holds the corners of every pixel's part of the band. */
static view make_view(const grid_model *m, const vh_frame *frame) {
  view w = {m, frame, .first_block = {INFINITY, INFINITY, INFINITY},
            .last_block = {-INFINITY, -INFINITY, -INFINITY}};
  const double *p = frame->world_from_camera;
  const vec columns[3] = {{p[0], p[4], p[8]}, {p[1], p[5], p[9]}, {p[2], p[6], p[10]}};
  w.eye = (vec){p[3], p[7], p[11]};
  for (int a = 0; a < 3; a++) {
    vec cofactors = cross(columns[(a + 1) % 3], columns[(a + 2) % 3]);
    w.camera_from_world[a] = add_scaled((vec){0, 0, 0}, 1 / dot(cofactors, columns[a]), cofactors);
  }
  const vh_camera *c = &frame->camera;
  w.rays = allocate((size_t)c->width * (size_t)c->height, sizeof *w.rays);
  for (int v = 0; v < c->height; v++)
    for (int u = 0; u < c->width; u++) {
      const vec ray = w.rays[v * c->width + u] = lens_ray(c, u, v);
      const double depth = frame_depth_m(frame, u, v) * ray.z;
      for (int corner = 0; corner < 8 && depth > 0; corner++) {
        double z = fmax(depth + (corner & 4 ? m->truncation_m : -m->truncation_m), 0);
        vec at = lens_ray(c, u + (corner & 1 ? 0.5 : -0.5), v + (corner & 2 ? 0.5 : -0.5));
        enclose(&w, add_scaled((vec){0, 0, 0}, z, at));
      }
    }
  return w;
}

static void allow(outcome *o, const uint32_t *gain, bool in_band) {
  bool is_first = !o->may_be_in_band && !o->may_be_outside;
  for (int f = 0; f < FIELDS; f++) {
    o->gain.low[f] = is_first ? gain[f] : VH_MIN(o->gain.low[f], gain[f]);
    o->gain.high[f] = VH_MAX(o->gain.high[f], gain[f]);
  }
  o->may_be_in_band |= in_band;
  o->may_be_outside |= !in_band;
}

static int nearest_pixel(double position, int side) {
  return position < -1 ? -1 : position > side ? side : (int)(position + 1.5) - 1;
}

/* Sets the colour that a depth pixel gives, if any, moved by `nudge` in the colour image. */
static void gain_color(const view *w, int u, int v, double depth, vec nudge, uint32_t *gain) {
  const vh_frame *frame = w->frame;
  const vh_camera *c = frame_color_camera(frame);
  const bool is_moved = frame->color_from_depth[15] != 0;
  bool seen = true;
  if (is_moved || c != &frame->camera) {
    vec point = add_scaled((vec){0, 0, 0}, depth, w->rays[v * frame->camera.width + u]);
    if (is_moved) point = pose_apply(frame->color_from_depth, point);
    const vec at = add_scaled(lens_show(c, point), 1, nudge);
    u = nearest_pixel(at.x, c->width), v = nearest_pixel(at.y, c->height);
    seen = point.z > 0 && lens_stretch(c, point) > 0 && u >= 0 && v >= 0 && u < c->width &&
           v < c->height;
  }
  for (int channel = 0; channel < 3; channel++)
    gain[RED_SUM + channel] = seen ? frame_color(frame, u, v, channel) : 0;
  gain[COLOR_SAMPLES] = seen;
}

/* The contract itself, for a voxel at depth z that rounds to this pixel. */
static void allow_pixel(outcome *o, const view *w, int u, int v, double z) {
  const vh_frame *frame = w->frame;
  bool in_image = u >= 0 && v >= 0 && u < frame->camera.width && v < frame->camera.height;
  double depth =
      in_image && z > 0 ? frame_depth_m(frame, u, v) * w->rays[v * frame->camera.width + u].z : 0;
  double distance = (depth - z) / w->model->truncation_m;
  bool sampled = depth > 0 && distance >= -1, in_band = sampled && distance <= 1;
  uint32_t gain[FIELDS] = {0};
  if (sampled) {
    gain[DISTANCE_SUM] =
        (uint32_t)(VH_DISTANCE_LEVELS + lround(VH_DISTANCE_LEVELS * fmin(distance, 1)));
    gain[SAMPLES] = 1;
  }
  const bool is_colored = in_band && frame->color && !w->model->depth_only;
  const bool is_apart = frame->color_camera.width || frame->color_from_depth[15] != 0;
  for (int corner = 0; corner < (is_colored && is_apart ? 4 : 1); corner++) {
    const vec nudge = {corner & 1 ? 1e-3 : -1e-3, corner & 2 ? 1e-3 : -1e-3, 0};
    if (is_colored) gain_color(w, u, v, depth, nudge, gain);
    allow(o, gain, in_band);
  }
}

static outcome observe(const view *w, vec centre) {
  const vh_camera *c = &w->frame->camera;
  vec from = minus(centre, w->eye);
  double z = dot(w->camera_from_world[2], from);
  if (z <= 0) return (outcome){.may_be_outside = true};
  double x = dot(w->camera_from_world[0], from) / z, y = dot(w->camera_from_world[1], from) / z;
  const double stretch = lens_stretch(c, (vec){x, y, 1}), slack = fmax(stretch, 1) * w->slack_m / z;
  if (stretch <= 0) return (outcome){.may_be_outside = true};
  const vec at = lens_show(c, (vec){x, y, 1});
  double u = at.x, du = fabs(c->fx) * (1 + fabs(x)) * slack + 2e-5;
  double v = at.y, dv = fabs(c->fy) * (1 + fabs(y)) * slack + 2e-5;
  outcome o = {0};
  for (int row = nearest_pixel(v - dv, c->height); row <= nearest_pixel(v + dv, c->height); row++)
    for (int col = nearest_pixel(u - du, c->width); col <= nearest_pixel(u + du, c->width); col++) {
      allow_pixel(&o, w, col, row, z - w->slack_m);
      allow_pixel(&o, w, col, row, z + w->slack_m);
    }
  return o;
}

static span *spans_at(const grid_model *m, int32_t index) {
  return (span *)m->blocks.values[0] + (size_t)index * VH_BLOCK_VOXELS;
}

static void fuse_block(grid_model *m, const view *w, const int32_t *key) {
  static span gains[VH_BLOCK_VOXELS];
  bool maybe = false, surely = false;
  for (int i = 0; i < VH_BLOCK_VOXELS; i++) {
    double centre[3];
    for (int a = 0, rest = i; a < 3; a++, rest /= VH_BLOCK_SIDE)
      centre[a] = (key[a] * VH_BLOCK_SIDE + rest % VH_BLOCK_SIDE + 0.5) * m->voxel_size_m;
    outcome o = observe(w, (vec){centre[0], centre[1], centre[2]});
    gains[i] = o.gain;
    maybe |= o.may_be_in_band, surely |= !o.may_be_outside;
  }
  if (!maybe) return;
  int32_t index;
  bool is_new;
  vh_batch batch = {.count = 1, .keys = key, .indices = &index, .is_new = &is_new};
  model_apply(&m->blocks, VH_MAP_ACTIVATE, &batch, SIZE_MAX);
  span *spans = spans_at(m, index);
  for (int i = 0; i < VH_BLOCK_VOXELS; i++)
    for (int f = 0; f < FIELDS; f++) {
      spans[i].low[f] += surely ? gains[i].low[f] : 0;
      spans[i].high[f] += gains[i].high[f];
    }
}

void grid_model_fuse(grid_model *m, const vh_frame *frame) {
  view w = make_view(m, frame);
  if (isinf(w.first_block[0])) w.first_block[2] = 0; /* a blank frame has no layer of blocks */
  for (int32_t z = (int32_t)w.first_block[2]; z <= w.last_block[2]; z++)
    for (int32_t y = (int32_t)w.first_block[1]; y <= w.last_block[1]; y++)
      for (int32_t x = (int32_t)w.first_block[0]; x <= w.last_block[0]; x++)
        fuse_block(m, &w, (const int32_t[]){x, y, z});
  free(w.rays);
}

static void check_block(const grid_model *m, const snapshot *s, const int32_t *key) {
  static const span untouched[VH_BLOCK_VOXELS];
  int32_t index = model_find(&m->blocks, key);
  const span *spans = index < 0 ? untouched : spans_at(m, index);
  block b = snapshot_find(s, key);
  for (int i = 0; i < VH_BLOCK_VOXELS; i++)
    for (int f = 0; f < FIELDS; f++) {
      uint32_t got = block_field(b, i, f);
      CHECK(got >= spans[i].low[f] && got <= spans[i].high[f],
            "the %s of voxel (%d, %d, %d) in block (%d, %d, %d) is %u, not %u to %u%s",
            field_names[f], i % 8, i / 8 % 8, i / 64, key[0], key[1], key[2], got, spans[i].low[f],
            spans[i].high[f],
            !b.words[0] ? "; the block was missed"
            : index < 0 ? "; the block is not in the band"
                        : "");
    }
}

void grid_model_check(const grid_model *m, const vh_grid *grid) {
  snapshot s = snapshot_take(grid);
  size_t observed = 0, exact = 0;
  for (size_t n = 0; n < m->blocks.size; n++) {
    check_block(m, &s, (const int32_t *)m->blocks.keys + 3 * n);
    const span *spans = spans_at(m, (int32_t)n);
    for (int i = 0; i < VH_BLOCK_VOXELS; i++) {
      observed += spans[i].high[SAMPLES] > 0;
      exact +=
          spans[i].high[SAMPLES] > 0 && !memcmp(spans[i].low, spans[i].high, sizeof spans[i].low);
    }
  }
  for (size_t n = 0; n < s.blocks; n++)
    if (model_find(&m->blocks, snapshot_key(&s, n)) < 0) check_block(m, &s, snapshot_key(&s, n));
  CHECK(exact > 0 && 10 * exact >= 9 * observed, "the model fixes only %zu of %zu voxels", exact,
        observed);
  CHECK_EQUAL(vh_map_values(s.map, 1) == NULL, m->depth_only);
  snapshot_free(&s);
}
