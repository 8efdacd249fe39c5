#include "preview.h"

#include "cluster/ranks.h"
#include "formats/picture.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>
#include <voxhash/raycast.h>
#include <voxhash/submap.h>

enum { WIDTH = 960, HEIGHT = 720, PIXELS = WIDTH * HEIGHT, FOCAL_LENGTH = 1400 };

static double dot(const double a[3], const double b[3]) {
  return a[0] * b[0] + a[1] * b[1] + a[2] * b[2];
}

/* Returns false if the vector is too short to have a direction. */
static bool normalise(double vector[3]) {
  const double length = sqrt(dot(vector, vector));
  for (int i = 0; length > 1e-3 && i < 3; i++) vector[i] /= length;
  return length > 1e-3;
}

static bool unit_cross(const double a[3], const double b[3], double product[3]) {
  for (int i = 0; i < 3; i++)
    product[i] = a[(i + 1) % 3] * b[(i + 2) % 3] - a[(i + 2) % 3] * b[(i + 1) % 3];
  return normalise(product);
}

/* Sums over vertices are of integers, so that they do not depend on which rank has which. */
enum { STEPS = 1 << 15 };

/* The view's right, down and forward. */
static void choose_axes(const joined_mesh *mesh, const trajectory *path, double axes[3][3]) {
  double *forward = axes[2], down[3] = {0};
  int64_t facing[3] = {0};
  for (size_t i = 0; i < 3 * mesh->own->vertex_count; i++)
    facing[i % 3] += (int64_t)(mesh->own->normals[i] * STEPS);
  sum_over_ranks(facing, 3);
  for (int i = 0; i < 3; i++) forward[i] = (double)-facing[i] / STEPS;
  if (!normalise(forward)) forward[2] = 1;
  for (size_t i = 0; i < 3 * path->count; i++)
    down[i % 3] += path->points[i / 3].world_from_camera[i % 3 * 4 + 1];
  /* Without cameras, take the usual "down" that has more floor: the world's -z or a camera's y. */
  const bool z_is_up = -forward[2] > forward[1];
  const double usual[3] = {0, !z_is_up, -z_is_up}, last_resort[3] = {0, z_is_up, -!z_is_up};
  if (!unit_cross(down, forward, axes[0]) && !unit_cross(usual, forward, axes[0]))
    unit_cross(last_resort, forward, axes[0]);
  unit_cross(forward, axes[0], axes[1]);
}

static double along(const double axis[3], const vh_mesh *mesh, size_t vertex) {
  const float *p = &mesh->positions[3 * vertex];
  return dot(axis, (double[]){p[0], p[1], p[2]});
}

/* The middle of the vertices along an axis, and how far they reach from it, but for strays. */
static double measure(const joined_mesh *mesh, const double axis[3], double *middle) {
  double reach[2] = {-INFINITY, -INFINITY};
  for (size_t i = 0; i < mesh->own->vertex_count; i++) {
    const double at = along(axis, mesh->own, i);
    reach[0] = fmax(reach[0], -at), reach[1] = fmax(reach[1], at);
  }
  greatest_over_ranks(reach, 2);
  const double start = -reach[0], step = fmax(reach[1] - start, 1e-9) / STEPS;
  int64_t sums[2] = {0};
  for (size_t i = 0; i < mesh->own->vertex_count; i++) {
    const int64_t steps = (int64_t)((along(axis, mesh->own, i) - start) / step + 0.5);
    sums[0] += steps, sums[1] += steps * steps;
  }
  sum_over_ranks(sums, 2);
  const double count = (double)mesh->vertex_count, mean = (double)sums[0] / count;
  const double usual = 3 * sqrt(fmax((double)sums[1] / count - mean * mean, 0));
  const double low = fmax(0, mean - usual), high = fmin(STEPS, mean + usual);
  *middle = start + step * (low + high) / 2;
  return step * (high - low) / 2;
}

/* Rays pass through the backs of surfaces, so a room is seen into from outside. */
static void choose_pose(const joined_mesh *mesh, const trajectory *path, double pose[4][4]) {
  double axes[3][3] = {{0}}, eye[3] = {0}, reach[3] = {0};
  choose_axes(mesh, path, axes);
  for (int i = 0; mesh->vertex_count && i < 3; i++) reach[i] = measure(mesh, axes[i], &eye[i]);
  eye[2] -= reach[2] / 2 + 2.2 * FOCAL_LENGTH * fmax(reach[0] / WIDTH, reach[1] / HEIGHT);
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++) pose[i][j] = axes[j][i], pose[i][3] += axes[j][i] * eye[j];
  pose[3][3] = 1;
}

typedef struct picture {
  float normals[PIXELS][3]; /* in the camera's frame; zero where there is nothing */
  uint8_t colors[PIXELS][3];
  float depth_m[PIXELS];
  uint64_t hits[2][PIXELS]; /* this rank's and another's: the bits of the depth, then the colour */
} picture;

static void shade(picture *cast, bool has_color) {
  static const double to_light[3] = {-0.36, -0.48, -0.8};
  for (size_t i = 0; i < PIXELS; i++) {
    const double normal[3] = {cast->normals[i][0], cast->normals[i][1], cast->normals[i][2]};
    const double light = 0.35 + 0.65 * fmax(dot(normal, to_light), 0);
    for (int c = 0; c < 3; c++) {
      const double lit = light * (has_color ? cast->colors[i][c] : 220);
      cast->colors[i][c] = dot(normal, normal) > 0 ? (uint8_t)lit : 255;
    }
  }
}

static bool is_hit_in(const vh_block_box *region, double block_size_m, const vh_raycast *view,
                      size_t pixel) {
  const double z = view->depth_m[pixel], u = (double)(pixel % WIDTH),
               v = floor((double)pixel / WIDTH);
  const double seen[3] = {(u - view->camera.cx) / FOCAL_LENGTH * z,
                          (v - view->camera.cy) / FOCAL_LENGTH * z, z};
  bool inside = z > 0;
  for (size_t axis = 0; axis < 3; axis++) {
    const double *row = &view->world_from_camera[4 * axis];
    const double key = (dot(row, seen) + row[3]) / block_size_m;
    inside &= key >= region->min[axis] && key < region->max[axis];
  }
  return inside;
}

/* Leaves on rank 0 each pixel's nearest hit. Hits in a halo are left to their owners. */
static void combine_ranks(picture *cast, const vh_raycast *view, const vh_grid *grid,
                          const vh_block_box *region) {
  uint64_t *own = cast->hits[0], *other = cast->hits[1];
  const double block_size_m = VH_BLOCK_SIDE * vh_grid_voxel_size_m(grid);
  for (size_t i = 0; i < PIXELS; i++) {
    uint32_t depth_bits = 0; /* they ascend with a positive float */
    memcpy(&depth_bits, &cast->depth_m[i], sizeof depth_bits);
    const uint8_t *rgb = cast->colors[i];
    const uint64_t hit = (uint64_t)depth_bits << 32 | rgb[0] | rgb[1] << 8 | rgb[2] << 16;
    own[i] = is_hit_in(region, block_size_m, view, i) ? hit : UINT64_MAX;
  }
  for (int step = 1; step < rank_count() && own_rank() % step == 0; step *= 2) {
    if (own_rank() & step) {
      trade(own_rank() - step, own, sizeof *cast->hits, NOBODY, NULL, 0);
    } else if (own_rank() + step < rank_count()) {
      trade(NOBODY, NULL, 0, own_rank() + step, other, sizeof *cast->hits);
      for (size_t i = 0; i < PIXELS; i++) own[i] = other[i] < own[i] ? other[i] : own[i];
    }
  }
  for (size_t i = 0; i < PIXELS; i++)
    for (int c = 0; c < 3; c++) cast->colors[i][c] = (uint8_t)(own[i] >> 8 * c);
}

bool save_preview(const char *file, vh_grid *grid, const vh_block_box *regions, int min_views,
                  const joined_mesh *mesh, const trajectory *path, failure *why) {
  picture *cast = must_allocate(1, sizeof *cast);
  double pose[4][4] = {{0}};
  choose_pose(mesh, path, pose);
  const vh_raycast view = {
      .struct_size = sizeof view,
      .camera = {WIDTH, HEIGHT, FOCAL_LENGTH, FOCAL_LENGTH, (WIDTH - 1) / 2.0, (HEIGHT - 1) / 2.0},
      .world_from_camera = (const double *)pose,
      .min_views = min_views,
      .in_camera_frame = true,
      .depth_m = cast->depth_m,
      .normals = (float *)cast->normals,
      .colors = mesh->has_color ? (uint8_t *)cast->colors : NULL};
  bool ok = vh_grid_raycast(grid, &view) == VH_OK ||
            FAIL(why, "%s: cannot ray cast: %s", file, vh_last_error());
  ok = all_succeeded(ok, why);
  if (ok) shade(cast, mesh->has_color);
  if (ok && regions) combine_ranks(cast, &view, grid, &regions[own_rank()]);
  ok = ok &&
       all_succeeded(own_rank() || save_png(file, WIDTH, HEIGHT, RGB_8, cast->colors, why), why);
  free(cast);
  return ok;
}
