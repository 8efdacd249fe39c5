#include "room_render.h"

#include <math.h>

static double smaller(double a, double b) { return a < b ? a : b; }
static double larger(double a, double b) { return a > b ? a : b; }

double room_wave(double turns) {
  const double x = 0.5 - (turns - floor(turns));
  return 8 * x * (1 - 2 * fabs(x));
}

void room_look_at(const double eye[3], const double target[3], double world_from_camera[16]) {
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
#define NEAR_M 1e-3

/* Every operation is exactly rounded, so the width of the vectors changes no bit. */
#if defined(__x86_64__) && defined(__GLIBC__) && !defined(__clang__) &&                            \
    !defined(__SANITIZE_THREAD__)
#define WIDE_VECTORS __attribute__((flatten, target_clones("avx512f", "avx2", "default")))
#else
#define WIDE_VECTORS
#endif

typedef struct pixel_box {
  double left, right, top, bottom;
} pixel_box;

typedef struct seen_solid {
  const room_solid *solid;
  double eye[3]; /* the camera, in the coordinates of the solid's room */
  pixel_box box;
} seen_solid;

/* Directions have a camera z of 1, so the distance along one is the depth. */
typedef struct ray_run {
  double direction[3][RUN], inverse[3][RUN];
  double depth[RUN];
  double solid[RUN]; /* an index, held as a double so that the loops are vectorised */
} ray_run;

static void include_point(pixel_box *box, const vh_camera *camera, const double seen[3]) {
  const double u = camera->fx * seen[0] / seen[2] + camera->cx;
  const double v = camera->fy * seen[1] / seen[2] + camera->cy;
  *box = (pixel_box){smaller(box->left, u), larger(box->right, u), smaller(box->top, v),
                     larger(box->bottom, v)};
}

/* Bounds the pixels that can show the solid, by the part of its box that is before the camera. */
static pixel_box project_solid(const placed_solid *placed, const room_view *view) {
  const room_solid *solid = placed->solid;
  const double *pose = view->world_from_camera;
  double seen[8][3] = {{0}}, nearest = INFINITY;
  for (int corner = 0; corner < 8; corner++) {
    for (int axis = 0; axis < 3; axis++) {
      const double side = corner >> axis & 1 ? solid->half[axis] : -solid->half[axis];
      const double offset = solid->center[axis] + side - (pose[4 * axis + 3] - placed->at[axis]);
      for (int i = 0; i < 3; i++) seen[corner][i] += pose[4 * axis + i] * offset;
    }
    nearest = smaller(nearest, seen[corner][2]);
  }
  pixel_box box = {INFINITY, -INFINITY, INFINITY, -INFINITY};
  for (int corner = 0; corner < 8 && nearest < view->range_m; corner++) {
    const double *from = seen[corner];
    if (from[2] < NEAR_M) continue;
    include_point(&box, view->camera, from);
    for (int axis = 0; axis < 3; axis++) {
      const double *to = seen[corner ^ 1 << axis];
      if (to[2] >= NEAR_M) continue;
      const double t = (from[2] - NEAR_M) / (from[2] - to[2]);
      const double cut[3] = {from[0] + t * (to[0] - from[0]), from[1] + t * (to[1] - from[1]),
                             NEAR_M};
      include_point(&box, view->camera, cut);
    }
  }
  return (pixel_box){box.left - 1, box.right + 1, box.top - 1, box.bottom + 1};
}

static void aim_rays(ray_run *rays, const room_view *view, int u, int v) {
  const vh_camera *camera = view->camera;
  const double y = (v - camera->cy) / camera->fy, step = 1 / camera->fx, start = u - camera->cx;
  for (size_t axis = 0; axis < 3; axis++) {
    const double *row = &view->world_from_camera[4 * axis];
    const double across = row[0] * step, ahead = row[1] * y + row[2];
    for (int i = 0; i < RUN; i++) {
      rays->direction[axis][i] = across * (start + i) + ahead;
      rays->inverse[axis][i] = 1 / rays->direction[axis][i];
    }
  }
  for (int i = 0; i < RUN; i++) {
    rays->depth[i] = view->range_m;
    rays->solid[i] = -1;
  }
}

/* Narrows each ray's interval to the part within the solid's curved side. */
static void clip_to_round(const ray_run *rays, const seen_solid *seen, double *restrict enter,
                          double *restrict leave) {
  const room_solid *solid = seen->solid;
  double round[3], offset[3], c = -room_radius(solid) * room_radius(solid);
  for (int axis = 0; axis < 3; axis++) {
    round[axis] = room_is_round(solid, axis);
    offset[axis] = round[axis] * (seen->eye[axis] - solid->center[axis]);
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

static void hit_solid(ray_run *rays, const seen_solid *seen, int index) {
  const room_solid *solid = seen->solid;
  double low[3], high[3], enter[RUN], leave[RUN];
  for (int axis = 0; axis < 3; axis++) {
    low[axis] = solid->center[axis] - solid->half[axis] - seen->eye[axis];
    high[axis] = solid->center[axis] + solid->half[axis] - seen->eye[axis];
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
  if (solid->shape != BOX) clip_to_round(rays, seen, enter, leave);
  for (int i = 0; i < RUN; i++) {
    const bool hit = enter[i] < leave[i];
    rays->depth[i] = hit ? enter[i] : rays->depth[i];
    rays->solid[i] = hit ? index : rays->solid[i];
  }
}

static void paint_pixel(const ray_run *rays, const seen_solid *solids, int i, uint8_t rgb[3]) {
  uint32_t color = 0;
  if (rays->solid[i] >= 0) {
    const seen_solid *seen = &solids[(int)rays->solid[i]];
    double point[3];
    for (int axis = 0; axis < 3; axis++)
      point[axis] = seen->eye[axis] + rays->depth[i] * rays->direction[axis][i];
    color = room_paint(seen->solid, point);
  }
  rgb[0] = (uint8_t)(color >> 16);
  rgb[1] = (uint8_t)(color >> 8);
  rgb[2] = (uint8_t)color;
}

static int select_solids(const placed_solid *solids, int count, const room_view *view,
                         seen_solid *seen) {
  int kept = 0;
  for (int s = 0; s < count; s++) {
    const pixel_box box = project_solid(&solids[s], view);
    if (box.right < 0 || box.left > view->camera->width || box.bottom < 0 ||
        box.top > view->camera->height)
      continue;
    seen[kept] = (seen_solid){.solid = solids[s].solid, .box = box};
    for (int axis = 0; axis < 3; axis++)
      seen[kept].eye[axis] = view->world_from_camera[4 * axis + 3] - solids[s].at[axis];
    kept++;
  }
  return kept;
}

WIDE_VECTORS static void render_row(const seen_solid *seen, int count, const room_view *view, int v,
                                    uint16_t *depth_mm, uint8_t *rgb) {
  int in_row[MAX_PLACED_SOLIDS], row_count = 0;
  for (int s = 0; s < count; s++)
    if (v >= seen[s].box.top && v <= seen[s].box.bottom) in_row[row_count++] = s;

  const int width = view->camera->width;
  for (int u = 0; u < width; u += RUN) {
    ray_run rays;
    aim_rays(&rays, view, u, v);
    for (int k = 0; k < row_count; k++) {
      const seen_solid *solid = &seen[in_row[k]];
      if (u + RUN > solid->box.left && u <= solid->box.right) hit_solid(&rays, solid, in_row[k]);
    }
    for (int i = 0; i < RUN && u + i < width; i++) {
      const size_t pixel = (size_t)v * width + u + i;
      depth_mm[pixel] = rays.solid[i] < 0 ? 0 : (uint16_t)((int)(rays.depth[i] * 2000 + 1) / 2);
      if (rgb) paint_pixel(&rays, seen, i, &rgb[3 * pixel]);
    }
  }
}

void room_render_solids(const placed_solid *solids, int count, const room_view *view,
                        uint16_t *depth_mm, uint8_t *rgb) {
  seen_solid seen[MAX_PLACED_SOLIDS];
  const int seen_count = select_solids(solids, count, view, seen);
  for (int v = 0; v < view->camera->height; v++)
    render_row(seen, seen_count, view, v, depth_mm, rgb);
}
