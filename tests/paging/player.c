#include "player.h"

void begin_call(player *p) {
  ledger *l = p->counted;
  l->peak_bytes = l->bytes;
  l->first_refused = l->requests + p->refused_request;
  /* Some refusals last, and after others the next request is granted. */
  l->last_refused = !p->refused_request ? 0 : p->at % 2 ? SIZE_MAX : l->first_refused;
  if (p->host_is_full) limit_host_memory(p->at % 8 << 16);
}

vh_status end_call(player *p, vh_status status) {
  if (p->host_is_full) limit_host_memory(SIZE_MAX);
  p->counted->last_refused = 0;
  const size_t held = p->counted->peak_bytes - p->tracker_bytes,
               budget = p->options.memory_budget_bytes;
  CHECK(!budget || p->may_pass_budget || held <= budget, "held %zu bytes of %zu", held, budget);
  return status;
}

void adopt_grid(player *p, vh_grid *grid) {
  vh_tracker_destroy(p->tracker), vh_esdf_destroy(p->field), vh_grid_destroy(p->grid);
  viewer_clear(&p->screen);
  p->grid = grid, p->screen.context = p->context;
  if (!grid) return;
  const size_t before = p->counted->bytes;
  OK(vh_tracker_create(grid, NULL, &p->tracker));
  p->tracker_bytes = p->counted->bytes - before;
  OK(vh_esdf_create(grid, 3 * p->voxel_size_m, NULL, &p->field));
}

void see(player *p, const void *bytes, size_t count) {
  for (size_t at = 0; bytes && at < count; at += 8) {
    uint64_t word = 0;
    memcpy(&word, (const char *)bytes + at, VH_MIN(count - at, sizeof word));
    p->seen = scramble(p->seen + word + 1);
  }
}

void *draw_output(player *p, size_t count) {
  return draw(p, 4) ? stage_out(&p->arrays, 4 * count, 4) : NULL;
}

const uint8_t *channel_bytes(void) {
  static uint8_t bytes[1 << 14];
  for (size_t i = bytes[0] ? sizeof bytes : 0; i < sizeof bytes; i++)
    bytes[i] = (uint8_t)((scramble(i / 3) + 1) % 5);
  return bytes;
}

vh_frame draw_frame(player *p, size_t number) {
  static vh_channel_image images[2];
  images[0] = images[1] = (vh_channel_image){channel_bytes(), VH_ELEMENT_UINT8, 9, 7};
  vh_frame frame = *walk_frame(number);
  frame.depth_stride_bytes = 2 * (size_t)frame.camera.width;
  frame.color_stride_bytes = 3 * (size_t)frame.camera.width;
  if (!draw(p, 3)) frame.camera.width -= (int)draw(p, 40), frame.camera.height -= (int)draw(p, 30);
  if (!draw(p, 4)) frame.max_depth_m = random_between(&p->random, 0.5, 5);
  if (!draw(p, 8)) frame.color = NULL, frame.color_stride_bytes = 0;

  frame.channel_image_count = draw(p, 4) ? p->options.channel_count : 0;
  if (frame.channel_image_count) frame.channel_images = images;
  return frame;
}

vh_raycast draw_view(player *p) {
  const vh_frame frame = draw_frame(p, p->at);
  vh_raycast view = {sizeof view, frame.camera, frame.world_from_camera,
                     .min_views = (int)draw(p, 3)};
  unsigned images = (unsigned)draw(p, ALL_IMAGES + 1);
  if (p->options.depth_only) images &= ~(1u << COLORS);
  if (draw(p, 2) || !p->sees_indices) images &= ~(1u << VOXELS);
  return view_place(&p->arrays, view, images);
}

vec draw_point(player *p) {
  const vh_frame *frame = walk_frame(p->at);
  const vh_camera *c = &frame->camera;
  const int u = (int)draw(p, (size_t)c->width), v = (int)draw(p, (size_t)c->height);
  const double z = frame_depth_m(frame, u, v) + random_between(&p->random, -0.3, 0.1);
  return pose_apply(frame->world_from_camera,
                    (vec){(u - c->cx) / c->fx * z, (v - c->cy) / c->fy * z, z});
}

void draw_keys(player *p, int32_t keys[DRAWN_KEYS][3]) {
  const vec point = draw_point(p);
  const double centre[3] = {point.x, point.y, point.z};
  for (int n = 0; n < DRAWN_KEYS; n++)
    for (int a = 0, rest = n; a < 3; a++, rest /= 3)
      keys[n][a] = (int32_t)floor(centre[a] / (VH_BLOCK_SIDE * p->voxel_size_m)) + rest % 3 - 1;
}

vh_grid *draw_grid(player *p) {
  vh_grid_options options = p->options;
  options.capacity = 1;
  options.memory_budget_bytes = draw(p, 2) && options.memory_budget_bytes ? 8 << 20 : 0;
  vh_grid *other = open_grid(p->arrays.context, p->voxel_size_m, options);
  const vh_frame frame = draw_frame(p, p->at);
  OK(vh_grid_fuse(other, &frame));
  return other;
}
