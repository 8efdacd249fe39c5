/* Checking a frame against the grid's limits. */
#include "frame.h"

#include <float.h>

/* Every block that the frame can mark must lie in the lattice round `middle`. */
static vh_status check_reach(const vh_grid *grid, double max_depth_m, const vh_lens *lens,
                             vh_optics *optics) {
  const vh_camera *camera = &optics->camera;
  const double depth = max_depth_m / grid->voxel_size_m + grid->options.truncation_voxels;
  /* At depth 1: the image's centre, half its sides, and the width of a pixel. */
  double x = ((camera->width - 1) / 2.0 - camera->cx) / camera->fx;
  double y = ((camera->height - 1) / 2.0 - camera->cy) / camera->fy;
  double half_width = camera->width / 2.0 / fabs(camera->fx);
  double half_height = camera->height / 2.0 / fabs(camera->fy);
  double pixel = 1 / VH_MIN(fabs(camera->fx), fabs(camera->fy));
  if (lens->distorts) { /* the view is a cone round the axis */
    pixel *= 2.0 * lens->pixel_radius / lens->least_stretch;
    x = y = half_height = 0;
    half_width = sqrt((double)lens->radius2) + 0.75 * pixel;
  }
  const double spread = half_width * half_width + half_height * half_height;
  /* The ball's centre is on the central ray, about as far from the eye as from the far corners. */
  const double length = sqrt(x * x + y * y + 1);
  const double along = VH_MIN((1 + spread / (length * length)) / 2, 1);
  const double far_x = fabs(x) * (1 - along) + half_width,
               far_y = fabs(y) * (1 - along) + half_height;
  const double to_corner = sqrt(far_x * far_x + far_y * far_y + (1 - along) * (1 - along));
  const double radius = depth * VH_MAX(along * length, to_corner);
  VH_REQUIRE(radius <= VH_MAX_VIEW_RADIUS,
             "this camera's view out to %g m needs a ball of %.0f voxels' radius, and the most is "
             "%d; use voxels larger than %g m or a smaller maximum depth, and check that the "
             "intrinsics are in pixels",
             max_depth_m, radius, VH_MAX_VIEW_RADIUS, grid->voxel_size_m);
  VH_REQUIRE(
      depth * pixel <= VH_MAX_PIXEL_WIDTH,
      "at %g m a pixel is %.0f voxels wide, and the most is %d; use larger voxels, and check "
      "that the focal lengths are in pixels",
      max_depth_m, depth * pixel, VH_MAX_PIXEL_WIDTH);
  optics->middle[0] = x * along * depth;
  optics->middle[1] = y * along * depth;
  optics->middle[2] = along * depth;
  return VH_OK;
}

vh_status vh_stride_check(size_t *stride, size_t item_bytes, size_t alignment, const char *name) {
  const size_t most = (size_t)1 << 30;
  if (!*stride) *stride = item_bytes;
  VH_REQUIRE(*stride >= item_bytes && *stride <= most && *stride % alignment == 0,
             "`%s` is %zu; give a multiple of %zu from %zu, the packed size, to %zu", name, *stride,
             alignment, item_bytes, most);
  return VH_OK;
}

vh_status vh_color_type_check(vh_color_type type) {
  VH_REQUIRE((unsigned)type <= VH_COLOR_BGRA8, "`color_type` is %d, which is no vh_color_type",
             type);
  return VH_OK;
}

static bool is_given(const vh_camera *c) {
  return c->width || c->height || c->fx != 0 || c->fy != 0 || c->cx != 0 || c->cy != 0 ||
         c->k1 != 0 || c->k2 != 0 || c->p1 != 0 || c->p2 != 0 || c->k3 != 0;
}

static vh_status check_color(const vh_grid *grid, vh_frame *frame, vh_images *images) {
  bool is_moved = false;
  for (int i = 0; i < 16; i++) is_moved |= frame->color_from_depth[i] != 0;
  const bool has_camera = is_given(&frame->color_camera);
  const vh_camera *camera = has_camera ? &frame->color_camera : &frame->camera;
  images->color_camera = (vh_color_camera){.width = camera->width, .height = camera->height};
  if (has_camera || is_moved) {
    const double *pose = is_moved ? frame->color_from_depth : vh_identity_pose;
    const vh_pose_fault fault = vh_pose_check(pose, grid->voxel_size_m);
    VH_REQUIRE(!fault, "`color_from_depth` is not a rigid pose: %s", vh_why_not_rigid(fault));
    VH_TRY(vh_camera_check(camera, "colour camera", &images->color_camera.lens));
    for (int i = 0; i < 12; i++)
      images->color_camera.from_depth[i / 4][i % 4] =
          (float)(i % 4 == 3 ? pose[i] / grid->voxel_size_m : pose[i]);
    images->color_is_apart = images->color != NULL;
  }
  VH_TRY(vh_stride_check(&frame->color_stride_bytes,
                         (size_t)camera->width * (size_t)images->color_step, 1,
                         "color_stride_bytes"));
  images->color_stride = frame->color_stride_bytes;
  return VH_OK;
}

/* Also fills in the defaults, and derives what the passes need of the camera. */
static vh_status check_frame(const vh_grid *grid, vh_frame *frame, vh_optics *optics,
                             vh_images *images) {
  vh_lens lens;
  VH_TRY(vh_camera_check(&frame->camera, "camera", &lens));
  const size_t width = (size_t)frame->camera.width, pixels = width * (size_t)frame->camera.height;
  VH_REQUIRE(!grid->options.fixed_capacity || pixels <= grid->options.max_pixels,
             "a frame of %zu pixels is larger than this fixed-capacity grid's `max_pixels`, %zu",
             pixels, grid->options.max_pixels);
  VH_REQUIRE(frame->depth, "the frame's `depth` is NULL");
  VH_REQUIRE(frame->world_from_camera, "the frame's `world_from_camera` is NULL");
  VH_REQUIRE((unsigned)frame->depth_type <= VH_DEPTH_FLOAT32,
             "`depth_type` is %d, which is no vh_depth_type", frame->depth_type);
  VH_TRY(vh_color_type_check(frame->color_type));

  const bool is_float = frame->depth_type == VH_DEPTH_FLOAT32;
  const size_t depth_step = is_float ? 4 : 2,
               color_step = frame->color_type < VH_COLOR_RGBA8 ? 3 : 4;
  if (frame->depth_units_per_m == 0) frame->depth_units_per_m = is_float ? 1 : 1000;
  if (frame->max_depth_m == 0) frame->max_depth_m = 4;
  VH_REQUIRE(frame->depth_units_per_m >= 1e-9 && frame->depth_units_per_m <= 1e9,
             "`depth_units_per_m` is %g; give 1e-9 to 1e9, such as 1000 for millimetres",
             frame->depth_units_per_m);
  VH_REQUIRE(frame->max_depth_m > 0 && frame->max_depth_m <= DBL_MAX,
             "`max_depth_m` is %g; give a positive, finite length", frame->max_depth_m);
  VH_TRY(vh_stride_check(&frame->depth_stride_bytes, width * depth_step, depth_step,
                         "depth_stride_bytes"));
  if (frame->mask)
    VH_TRY(vh_stride_check(&frame->mask_stride_bytes, width, 1, "mask_stride_bytes"));
  *optics = (vh_optics){frame->camera, grid->voxel_size_m, {0}};
  VH_TRY(check_reach(grid, frame->max_depth_m, &lens, optics));

  const double max_reading = frame->max_depth_m * frame->depth_units_per_m;
  *images = (vh_images){
      .depth = frame->depth,
      .color = grid->options.depth_only ? NULL : frame->color,
      .depth_stride = frame->depth_stride_bytes,
      .width = frame->camera.width,
      .height = frame->camera.height,
      .is_float = is_float,
      .is_bgr = frame->color_type == VH_COLOR_BGR8 || frame->color_type == VH_COLOR_BGRA8,
      .color_step = (int)color_step,
      .max_reading = (float)(is_float ? max_reading : VH_MIN(max_reading, UINT16_MAX - 1)),
      .voxels_per_unit = (float)(1 / (frame->depth_units_per_m * grid->voxel_size_m)),
      .mask = frame->mask,
      .mask_stride = frame->mask_stride_bytes,
      .lens = lens};
  return images->color || frame->channel_image_count ? check_color(grid, frame, images) : VH_OK;
}

vh_status vh_shot_of(const vh_grid *grid, const vh_frame *frame, vh_action action,
                     vh_posed_shot *posed) {
  vh_frame given;
  VH_TRY(VH_READ_STRUCT(vh_frame, &given, frame));
  *posed = (vh_posed_shot){.shot.action = action,
                           .pose = given.world_from_camera,
                           .channel_images = given.channel_images,
                           .channel_image_count = given.channel_image_count};
  VH_TRY(vh_channel_images_check(grid, given.channel_images, given.channel_image_count));
  return check_frame(grid, &given, &posed->shot.optics, &posed->shot.images);
}

static size_t image_bytes(int width, int height, size_t step, size_t stride) {
  return ((size_t)height - 1) * stride + (size_t)width * step;
}

static void bring_images(vh_call *call, vh_layout *layout, vh_images *images) {
  const size_t step = images->is_float ? 4 : 2;
  const int width = images->width, height = images->height;
  const vh_color_camera *camera = &images->color_camera;
  images->depth =
      vh_image_bring(call, layout, images->depth,
                     image_bytes(width, height, step, images->depth_stride), step, "depth");
  images->color = vh_image_bring(
      call, layout, images->color,
      image_bytes(camera->width, camera->height, (size_t)images->color_step, images->color_stride),
      1, "color");
  images->mask = vh_image_bring(call, layout, images->mask,
                                image_bytes(width, height, 1, images->mask_stride), 1, "mask");
}

static size_t host_image_bytes(vh_call *call, const vh_posed_shot *shots, size_t count) {
  vh_layout sizing = {0};
  for (size_t i = 0; i < count; i++) {
    vh_images images = shots[i].shot.images;
    if (!i || !shots[i].shot.shares_pixels) bring_images(call, &sizing, &images);
  }
  return sizing.bytes;
}

size_t vh_shots_staged_bytes(vh_call *call, const vh_grid *grid, const vh_posed_shot *shots,
                             size_t count) {
  return host_image_bytes(call, shots, count) + vh_channel_image_bytes(call, grid, shots, count);
}

void vh_shots_bring(vh_call *call, vh_posed_shot *shots, size_t count) {
  vh_layout layout = {vh_call_temporary(call, host_image_bytes(call, shots, count)), 0};
  if (!layout.base) return;
  call->staged = true;
  for (size_t i = 0; i < count; i++)
    if (shots[i].shot.shares_pixels)
      shots[i].shot.images = shots[i - 1].shot.images;
    else
      bring_images(call, &layout, &shots[i].shot.images);
}
