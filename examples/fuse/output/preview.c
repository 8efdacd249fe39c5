#include "preview.h"

#include "base/system.h"

#include <math.h>
#include <png.h>
#include <stdlib.h>
#include <voxhash/raycast.h>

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

/* The view's right, down and forward. */
static void choose_axes(const vh_mesh *mesh, const trajectory *path, double axes[3][3]) {
  double *forward = axes[2], down[3] = {0};
  for (size_t i = 0; i < 3 * mesh->vertex_count; i++) forward[i % 3] -= mesh->normals[i];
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

/* The middle of the vertices along an axis, and how far they reach from it, but for strays. */
static double measure(const vh_mesh *mesh, const double axis[3], double *middle) {
  double mean = 0, squares = 0, low = INFINITY, high = -INFINITY;
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const float *p = &mesh->positions[3 * i];
    const double along = dot(axis, (double[]){p[0], p[1], p[2]}), before = along - mean;
    mean += before / (double)(i + 1);
    squares += before * (along - mean);
    low = fmin(low, along), high = fmax(high, along);
  }
  const double usual = 3 * sqrt(squares / (double)mesh->vertex_count);
  low = fmax(low, mean - usual), high = fmin(high, mean + usual);
  *middle = (low + high) / 2;
  return (high - low) / 2;
}

/* Rays pass through the backs of surfaces, so a room is seen into from outside. */
static void choose_pose(const vh_mesh *mesh, const trajectory *path, double pose[4][4]) {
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

static bool write_png(FILE *file, const void *rgb) {
  png_image png = {
      .version = PNG_IMAGE_VERSION, .width = WIDTH, .height = HEIGHT, .format = PNG_FORMAT_RGB};
  return png_image_write_to_stdio(&png, file, 0, rgb, 0, NULL);
}

bool save_preview(const char *file, vh_grid *grid, int min_views, const vh_mesh *mesh,
                  const trajectory *path, failure *why) {
  picture *cast = malloc(sizeof *cast);
  if (!cast) return FAIL(why, "%s: out of memory", file);
  double pose[4][4] = {{0}};
  choose_pose(mesh, path, pose);
  const vh_raycast view = {
      .struct_size = sizeof view,
      .camera = {WIDTH, HEIGHT, FOCAL_LENGTH, FOCAL_LENGTH, (WIDTH - 1) / 2.0, (HEIGHT - 1) / 2.0},
      .world_from_camera = (const double *)pose,
      .min_views = min_views,
      .in_camera_frame = true,
      .normals = (float *)cast->normals,
      .colors = mesh->colors ? (uint8_t *)cast->colors : NULL};
  bool ok = vh_grid_raycast(grid, &view) == VH_OK ||
            FAIL(why, "%s: cannot ray cast: %s", file, vh_last_error());
  if (ok) shade(cast, view.colors != NULL);
  ok = ok && write_output(file, write_png, cast->colors, why);
  free(cast);
  return ok;
}
