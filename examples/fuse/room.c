/* The room's camera and ray caster. */
#include "room.h"

#include "room_scene.h"

#include <math.h>

static double smaller(double a, double b) { return a < b ? a : b; }
static double larger(double a, double b) { return a > b ? a : b; }

vh_camera room_camera(int width, int height) {
  const double focal = 0.75 * width;
  return (vh_camera){width, height, focal, focal, (width - 1) / 2.0, (height - 1) / 2.0};
}

/* Two parabolas that stand in for a sine of period 1, since libm's differs between machines. */
static double wave(double turns) {
  const double x = 0.5 - (turns - floor(turns));
  return 8 * x * (1 - 2 * fabs(x));
}

void room_pose(double phase, double world_from_camera[16]) {
  /* The eye swings along the two open sides, rising and sinking, while the gaze wanders. It follows
   * the gaze toward the far corner, to bring that within the default depth range. */
  const double swing = wave(phase), aside = swing * swing;
  const double gaze = 0.25 * wave(3 * phase + 0.5), reach = 0.6 * wave(5 * phase + 0.25);
  const double back = (1.7 + 1.5 * reach) * (1 - aside) + 0.7 * aside;
  const double eye[3] = {1.85 * swing + back, 1.85 * swing - back,
                         1.75 + 0.9 * wave(6 * phase + 0.1)};
  const double target[3] = {gaze + reach, gaze - reach, 0.4 + 0.35 * wave(7 * phase)};

  const double x = target[0] - eye[0], y = target[1] - eye[1], z = target[2] - eye[2];
  const double level = sqrt(x * x + y * y), length = sqrt(x * x + y * y + z * z);
  const double forward[3] = {x / length, y / length, z / length};
  const double right[3] = {y / level, -x / level, 0};
  const double down[3] = {-forward[2] * right[1], forward[2] * right[0], -level / length};
  for (size_t axis = 0; axis < 3; axis++) {
    double *row = &world_from_camera[4 * axis];
    row[0] = right[axis];
    row[1] = down[axis];
    row[2] = forward[axis];
    row[3] = eye[axis];
    world_from_camera[12 + axis] = 0;
  }
  world_from_camera[15] = 1;
}

/* ---- Rendering, a short run of one row at a time, against the solids that may cover it ---- */

enum { RUN = 32 };
#define FAR_M 65.0 /* the most that 16 bits of millimetres hold */

typedef struct pixel_box {
  double left, right, top, bottom;
} pixel_box;

/* Directions have a camera z of 1, so the distance along one is the depth. */
typedef struct ray_run {
  double origin[3];
  double direction[3][RUN], inverse[3][RUN];
  double depth[RUN];
  double solid[RUN]; /* an index, held as a double so that the loops are vectorised */
} ray_run;

static pixel_box project_solid(const room_solid *solid, const vh_camera *camera,
                               const double pose[16]) {
  pixel_box box = {INFINITY, -INFINITY, INFINITY, -INFINITY};
  for (int corner = 0; corner < 8; corner++) {
    double seen[3] = {0, 0, 0};
    for (int axis = 0; axis < 3; axis++) {
      const double side = corner >> axis & 1 ? solid->half[axis] : -solid->half[axis];
      const double offset = solid->center[axis] + side - pose[4 * axis + 3];
      for (int i = 0; i < 3; i++) seen[i] += pose[4 * axis + i] * offset;
    }
    if (seen[2] < 1e-3) return (pixel_box){-INFINITY, INFINITY, -INFINITY, INFINITY};
    const double u = camera->fx * seen[0] / seen[2] + camera->cx;
    const double v = camera->fy * seen[1] / seen[2] + camera->cy;
    box = (pixel_box){smaller(box.left, u), larger(box.right, u), smaller(box.top, v),
                      larger(box.bottom, v)};
  }
  return box;
}

static void aim_rays(ray_run *rays, const vh_camera *camera, const double pose[16], int u, int v) {
  const double y = (v - camera->cy) / camera->fy, step = 1 / camera->fx, start = u - camera->cx;
  for (size_t axis = 0; axis < 3; axis++) {
    const double *row = &pose[4 * axis];
    const double across = row[0] * step, ahead = row[1] * y + row[2];
    rays->origin[axis] = row[3];
    for (int i = 0; i < RUN; i++) {
      rays->direction[axis][i] = across * (start + i) + ahead;
      rays->inverse[axis][i] = 1 / rays->direction[axis][i];
    }
  }
  for (int i = 0; i < RUN; i++) {
    rays->depth[i] = FAR_M;
    rays->solid[i] = -1;
  }
}

/* Narrows each ray's interval to the part within the solid's curved side. */
static void clip_to_round(const ray_run *rays, const room_solid *solid, double *restrict enter,
                          double *restrict leave) {
  double round[3], offset[3], c = -room_radius(solid) * room_radius(solid);
  for (int axis = 0; axis < 3; axis++) {
    round[axis] = room_is_round(solid, axis);
    offset[axis] = round[axis] * (rays->origin[axis] - solid->center[axis]);
    c += offset[axis] * offset[axis];
  }
  for (int i = 0; i < RUN; i++) {
    const double x = rays->direction[0][i], y = rays->direction[1][i], z = rays->direction[2][i];
    const double a = round[0] * x * x + round[1] * y * y + round[2] * z * z;
    const double b = offset[0] * x + offset[1] * y + offset[2] * z;
    const double discriminant = b * b - a * c, root = sqrt(larger(discriminant, 0)), scale = 1 / a;
    enter[i] = larger((-b - root) * scale, enter[i]);
    leave[i] = discriminant < 0 ? -1 : smaller((root - b) * scale, leave[i]);
  }
}

static void hit_solid(ray_run *rays, int index) {
  const room_solid *solid = &room_solids[index];
  double low[3], high[3], enter[RUN], leave[RUN];
  for (int axis = 0; axis < 3; axis++) {
    low[axis] = solid->center[axis] - solid->half[axis] - rays->origin[axis];
    high[axis] = solid->center[axis] + solid->half[axis] - rays->origin[axis];
  }
  for (int i = 0; i < RUN; i++) {
    double from = 0, to = rays->depth[i];
    for (int axis = 0; axis < 3; axis++) {
      const double a = low[axis] * rays->inverse[axis][i], b = high[axis] * rays->inverse[axis][i];
      from = larger(smaller(a, b), from);
      to = smaller(larger(a, b), to);
    }
    enter[i] = from;
    leave[i] = to;
  }
  if (solid->shape != BOX) clip_to_round(rays, solid, enter, leave);
  for (int i = 0; i < RUN; i++) {
    const bool hit = enter[i] < leave[i];
    rays->depth[i] = hit ? enter[i] : rays->depth[i];
    rays->solid[i] = hit ? index : rays->solid[i];
  }
}

static void paint_pixel(const ray_run *rays, int i, uint8_t rgb[3]) {
  uint32_t color = 0;
  if (rays->solid[i] >= 0) {
    double point[3];
    for (int axis = 0; axis < 3; axis++)
      point[axis] = rays->origin[axis] + rays->depth[i] * rays->direction[axis][i];
    color = room_paint(&room_solids[(int)rays->solid[i]], point);
  }
  rgb[0] = (uint8_t)(color >> 16);
  rgb[1] = (uint8_t)(color >> 8);
  rgb[2] = (uint8_t)color;
}

void room_render(const vh_camera *camera, const double world_from_camera[16], uint16_t *depth_mm,
                 uint8_t *rgb) {
  pixel_box boxes[ROOM_SOLID_COUNT];
  for (int s = 0; s < ROOM_SOLID_COUNT; s++)
    boxes[s] = project_solid(&room_solids[s], camera, world_from_camera);

  for (int v = 0; v < camera->height; v++)
    for (int u = 0; u < camera->width; u += RUN) {
      ray_run rays;
      aim_rays(&rays, camera, world_from_camera, u, v);
      for (int s = 0; s < ROOM_SOLID_COUNT; s++)
        if (v >= boxes[s].top && v <= boxes[s].bottom && u + RUN > boxes[s].left &&
            u <= boxes[s].right)
          hit_solid(&rays, s);
      for (int i = 0; i < RUN && u + i < camera->width; i++) {
        const size_t pixel = (size_t)v * camera->width + u + i;
        depth_mm[pixel] = rays.solid[i] < 0 ? 0 : (uint16_t)((int)(rays.depth[i] * 2000 + 1) / 2);
        if (rgb) paint_pixel(&rays, i, &rgb[3 * pixel]);
      }
    }
}
