/* What all calls that take a view check: the camera, where its lens model holds, and the pose. */
#include "grid.h"

#define LEAST_STRETCH 0.125
#define STEPS_TO_CORNER 128
#define MARGIN 0.95 /* for a stretch that dips between the steps */

const double vh_identity_pose[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};

static double diagonal(double x, double y) { return sqrt(x * x + y * y); }

static double distance_to_corner(const vh_camera *camera) {
  const double x = VH_MAX(fabs(camera->cx + 0.5), fabs(camera->width - 0.5 - camera->cx));
  const double y = VH_MAX(fabs(camera->cy + 0.5), fabs(camera->height - 0.5 - camera->cy));
  return diagonal(x / camera->fx, y / camera->fy);
}

/* Widens the disc until its rim is shown outside the image, or the model is about to fold. The
 * tangential terms move a point by at most 3 p r^2, and change a stretch by at most 6 p r. */
static vh_status find_disc(const vh_camera *camera, const char *name, vh_lens *lens) {
  const double corner = distance_to_corner(camera), step = corner / STEPS_TO_CORNER;
  const double p = diagonal(camera->p1, camera->p2);
  double least = 1, loss = 0, shown = 0;
  int steps = 0;
  for (; shown <= corner + step && steps < 16 * STEPS_TO_CORNER; steps++) {
    const double r = (steps + 1) * step, r2 = r * r;
    const double around = 1 + r2 * (camera->k1 + r2 * (camera->k2 + r2 * camera->k3));
    const double outward = 1 + r2 * (3 * camera->k1 + r2 * (5 * camera->k2 + r2 * 7 * camera->k3));
    const double stretch = VH_MIN(around, outward) - 6 * p * r;
    if (!(stretch >= LEAST_STRETCH)) break;
    least = VH_MIN(least, stretch);
    if (MARGIN - loss * r2 > stretch) loss = (MARGIN - stretch) / r2;
    shown = r * around - 3 * p * r2;
  }
  VH_REQUIRE(steps >= STEPS_TO_CORNER / 4 && steps * step <= 1000,
             "the %s's distortion (k1 %g, k2 %g, p1 %g, p2 %g, k3 %g) holds for little of its "
             "image; give OpenCV's coefficients, and the intrinsics in pixels",
             name, camera->k1, camera->k2, camera->p1, camera->p2, camera->k3);
  /* Floats cannot meet the tolerance of a very long lens. */
  const double focal = VH_MAX(fabs(camera->fx), fabs(camera->fy));
  const double tolerance = VH_MAX(VH_UNDISTORT_PIXELS / focal, 1e-6 * corner);
  const double pixel = diagonal(0.5 / camera->fx, 0.5 / camera->fy) + 2 * tolerance;
  const double widest = pixel / (MARGIN * least);
  lens->radius2 = (float)(steps * step * steps * step);
  lens->tolerance2 = (float)(tolerance * tolerance);
  lens->pixel_radius = (float)(pixel * focal);
  lens->least_stretch = (float)(MARGIN * least);
  /* A pixel's points lie within r + widest, whose square is at most 9/8 r^2 + 9 widest^2. */
  lens->central_stretch = (float)(MARGIN * (MARGIN - 9 * loss * widest * widest));
  lens->stretch_loss = (float)(MARGIN * loss * 9 / 8);
  return VH_OK;
}

vh_status vh_camera_check(const vh_camera *camera, const char *name, vh_lens *lens) {
  VH_REQUIRE(camera->width >= 1 && camera->width <= VH_MAX_IMAGE_SIDE && camera->height >= 1 &&
                 camera->height <= VH_MAX_IMAGE_SIDE,
             "the %s's width and height are %d and %d; give 1 to %d pixels", name, camera->width,
             camera->height, VH_MAX_IMAGE_SIDE);
  VH_REQUIRE(fabs(camera->fx) <= 1e7 && fabs(camera->fy) <= 1e7 && camera->fx != 0 &&
                 camera->fy != 0,
             "the %s's fx and fy are %g and %g; give them in pixels, neither zero nor above 1e7",
             name, camera->fx, camera->fy);
  VH_REQUIRE(isfinite(camera->cx) && isfinite(camera->cy),
             "the %s's cx and cy are %g and %g; give finite numbers", name, camera->cx, camera->cy);
  *lens = (vh_lens){.distorts = camera->k1 != 0 || camera->k2 != 0 || camera->k3 != 0 ||
                                camera->p1 != 0 || camera->p2 != 0,
                    .fx = (float)camera->fx,
                    .fy = (float)camera->fy,
                    .cx = (float)camera->cx,
                    .cy = (float)camera->cy,
                    .inverse_fx = (float)(1 / camera->fx),
                    .inverse_fy = (float)(1 / camera->fy),
                    .k1 = (float)camera->k1,
                    .k2 = (float)camera->k2,
                    .k3 = (float)camera->k3,
                    .p1 = (float)camera->p1,
                    .p2 = (float)camera->p2};
  return lens->distorts ? find_disc(camera, name, lens) : VH_OK;
}

const char *vh_why_not_rigid(vh_pose_fault fault) {
  static const char *const why[] = {
      [VH_POSE_NOT_FINITE] = "it holds a number that is not finite",
      [VH_POSE_NOT_AFFINE] =
          "its last row is not 0 0 0 1; it may be transposed, and must be row-major",
      [VH_POSE_NOT_ROTATION] =
          "its upper left 3 x 3 is not a rotation; it scales or shears by over 1%",
      [VH_POSE_MIRRORED] = "its upper left 3 x 3 is a reflection; one axis is flipped",
      [VH_POSE_TOO_FAR] = "it moves too far; give metres"};
  return why[fault];
}

void vh_pose_explain(vh_call *call, vh_pose_fault fault, double voxel_size_m) {
  if (fault == VH_POSE_TOO_FAR)
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT,
                 "the pose is over %g m from the origin, where a float cannot tell voxels apart; "
                 "subtract one offset from every pose",
                 VH_MAX_CAMERA_VOXELS * voxel_size_m);
  else if (vh_pose_is_bad(fault))
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT, "the pose is not rigid: %s",
                 vh_why_not_rigid(fault));
}

bool vh_host_pose_check(vh_call *call, const double *pose, double voxel_size_m, const char *name) {
  if (vh_call_is_remote(call, pose))
    vh_call_fail(call, VH_ERROR_INVALID_ARGUMENT, "`%s` must be in host memory", name);
  if (vh_call_ok(call)) vh_pose_explain(call, vh_pose_check(pose, voxel_size_m), voxel_size_m);
  return vh_call_ok(call);
}

vh_status vh_grid_check_pose(const vh_grid *grid, const double *world_from_camera) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(world_from_camera);
  vh_call call;
  vh_call_begin(&call, grid->context);
  vh_host_pose_check(&call, world_from_camera, grid->voxel_size_m, "world_from_camera");
  return vh_call_end(&call);
}

const void *vh_image_bring(vh_call *call, vh_layout *layout, const void *image, size_t bytes,
                           size_t alignment, const char *name) {
  if (!vh_call_must_stage(call, image, alignment, name)) return image;
  void *copy = vh_layout_take(layout, bytes, 1);
  if (copy) vh_call_copy(call, copy, image, bytes);
  return copy ? copy : image;
}

vh_status vh_blame_frame(vh_status status, size_t number) {
  char cause[VH_MESSAGE_BYTES];
  snprintf(cause, sizeof cause, "%s", vh_last_error());
  return vh_fail(status, "frame %zu of the batch: %s", number, cause);
}
