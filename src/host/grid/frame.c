/* Checking a frame against the grid's limits. */
#include <float.h>

#include "grid.h"

/* Every block that the frame can mark must lie in the lattice round `middle`. */
static vh_status check_reach(const vh_grid *grid, double max_depth_m, vh_optics *optics) {
  const vh_camera *camera = &optics->camera;
  const double depth = max_depth_m / grid->voxel_size_m + grid->options.truncation_voxels;
  /* At depth 1: the image's centre, and the square of the distance from there to its corners. */
  const double x = ((camera->width - 1) / 2.0 - camera->cx) / camera->fx;
  const double y = ((camera->height - 1) / 2.0 - camera->cy) / camera->fy;
  const double half_width = camera->width / 2.0 / fabs(camera->fx);
  const double half_height = camera->height / 2.0 / fabs(camera->fy);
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
  const double pixel = depth / VH_MIN(fabs(camera->fx), fabs(camera->fy));
  VH_REQUIRE(
      pixel <= VH_MAX_PIXEL_WIDTH,
      "at %g m a pixel is %.0f voxels wide, and the most is %d; use larger voxels, and check "
      "that the focal lengths are in pixels",
      max_depth_m, pixel, VH_MAX_PIXEL_WIDTH);
  optics->middle[0] = x * along * depth;
  optics->middle[1] = y * along * depth;
  optics->middle[2] = along * depth;
  return VH_OK;
}

static vh_status check_stride(size_t *stride, size_t row_bytes, size_t alignment,
                              const char *name) {
  const size_t most = (size_t)1 << 30;
  if (!*stride) *stride = row_bytes;
  VH_REQUIRE(*stride >= row_bytes && *stride <= most && *stride % alignment == 0,
             "`%s` is %zu; give a multiple of %zu from %zu, the bytes in a row, to %zu", name,
             *stride, alignment, row_bytes, most);
  return VH_OK;
}

vh_status vh_frame_check(const vh_grid *grid, vh_frame *frame, vh_optics *optics,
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
  VH_REQUIRE((unsigned)frame->color_type <= VH_COLOR_BGRA8,
             "`color_type` is %d, which is no vh_color_type", frame->color_type);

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
  VH_TRY(check_stride(&frame->depth_stride_bytes, width * depth_step, depth_step,
                      "depth_stride_bytes"));
  if (frame->color)
    VH_TRY(check_stride(&frame->color_stride_bytes, width * color_step, 1, "color_stride_bytes"));
  *optics = (vh_optics){frame->camera, grid->voxel_size_m, {0}};
  VH_TRY(check_reach(grid, frame->max_depth_m, optics));

  const double max_reading = frame->max_depth_m * frame->depth_units_per_m;
  *images = (vh_images){
      .depth = frame->depth,
      .color = grid->options.depth_only ? NULL : frame->color,
      .depth_stride = frame->depth_stride_bytes,
      .color_stride = frame->color_stride_bytes,
      .width = frame->camera.width,
      .height = frame->camera.height,
      .is_float = is_float,
      .is_bgr = frame->color_type == VH_COLOR_BGR8 || frame->color_type == VH_COLOR_BGRA8,
      .color_step = (int)color_step,
      .max_reading = (float)(is_float ? max_reading : VH_MIN(max_reading, UINT16_MAX - 1)),
      .voxels_per_unit = (float)(1 / (frame->depth_units_per_m * grid->voxel_size_m))};
  return VH_OK;
}

void vh_pose_explain(vh_call *call, vh_pose_fault fault, double voxel_size_m) {
  static const char *const why[] = {
      [VH_POSE_NOT_FINITE] = "it holds a number that is not finite",
      [VH_POSE_NOT_AFFINE] =
          "its last row is not 0 0 0 1; it may be transposed, and must be row-major",
      [VH_POSE_NOT_ROTATION] =
          "its upper left 3 x 3 is not a rotation; it scales or shears by over 1%",
      [VH_POSE_MIRRORED] = "its upper left 3 x 3 is a reflection; one axis is flipped"};
  if (fault == VH_POSE_TOO_FAR)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
                 "the pose is over %g m from the origin, where a float cannot tell voxels apart; "
                 "subtract one offset from every pose",
                 VH_MAX_CAMERA_VOXELS * voxel_size_m);
  else if (fault != VH_POSE_GOOD)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT, "the pose is not rigid: %s", why[fault]);
}
