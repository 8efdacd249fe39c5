/* Meshes of scenes whose true surface is known. */
#include "mesh.h"

#define VOXEL_M 0.01

static const vec centres[] = {{0.003, -0.002, 0.001}, {-577.35, 577.351, 577.352}};

/* Fuses the scene from each offset, and gives a mesh that has outlived its grid. */
static vh_mesh *scan(vh_context *context, const scene *s, const sensor *with, const vec *offsets,
                     size_t count) {
  vh_grid *grid = open_grid(context, VOXEL_M, (vh_grid_options){0});
  for (size_t i = 0; i < count; i++) {
    vh_frame frame = render(s, with, looking_at(s->centre, offsets[i]), i);
    OK(vh_grid_fuse(grid, &frame));
    frame_free(&frame);
  }
  vh_mesh *mesh = extract(grid, 1);
  vh_grid_destroy(grid);
  return mesh;
}

/* The scene is a ball, or else a wall through the centre. Returns the mean error in voxels. */
static double check_accuracy(const vh_mesh *mesh, const scene *s) {
  size_t count = mesh->vertex_count, near = 0, upright = 0, true_color = 0;
  double total = 0;
  for (size_t i = 0; i < count; i++) {
    vec position = vec_at(mesh->positions, i), p = minus(position, s->centre);
    vec outward = s->radius_m > 0 ? unit(p) : s->wall_normal;
    double error = fabs(dot(p, outward) - s->radius_m) / VOXEL_M, color_error = 0;
    double agreement = dot(vec_at(mesh->normals, i), outward);
    CHECK(agreement > 0, "normal %zu points into the solid: its cosine is %g", i, agreement);
    for (int c = 0; c < 3; c++)
      color_error =
          fmax(color_error, fabs(mesh->colors[3 * i + (size_t)c] - scene_color(s, position, c)));
    total += error;
    near += error <= 0.5, upright += agreement > 0.95, true_color += color_error <= 3;
  }
  CHECK(
      20 * VH_MIN(near, VH_MIN(upright, true_color)) >= 19 * count,
      "of %zu vertices, %zu are within half a voxel, %zu have a true normal and %zu a true colour",
      count, near, upright, true_color);
  return total / (double)count;
}

/* Twice the triangle's area, along its normal; and its first corner from the scene's centre. */
static vec area_vector(const vh_mesh *mesh, size_t triangle, const scene *s, vec *corner) {
  const int32_t *v = mesh->triangles + 3 * triangle;
  vec a = vec_at(mesh->positions, (size_t)v[0]);
  *corner = minus(a, s->centre);
  return cross(minus(vec_at(mesh->positions, (size_t)v[1]), a),
               minus(vec_at(mesh->positions, (size_t)v[2]), a));
}

static void check_plane(vh_context *context, vec centre) {
  const vec offsets[] = {{0.1, 0, -0.7}, {0.4, -0.2, -0.6}, {0, -0.3, -0.7}};
  const scene s = {centre, .wall_normal = unit((vec){0.3, -0.2, -1})};
  const sensor with = {.camera = centred_camera(240, 180, 260)};
  vh_mesh *mesh = scan(context, &s, &with, offsets, COUNT_OF(offsets));
  /* Every view sees this far from the centre, so an open edge there is a crack. */
  double whole_m = check_mesh_is_sound(mesh, centre);
  CHECK(whole_m > 0.2, "an edge %g m from the centre is open", whole_m);
  double mean_error = check_accuracy(mesh, &s), area = 0;
  CHECK(mean_error < 0.1, "the mean error is %g voxels", mean_error);
  vec corner;
  for (size_t i = 0; i < mesh->triangle_count; i++)
    area += dot(area_vector(mesh, i, &s, &corner), s.wall_normal) / 2;
  CHECK(area > 0.3, "%g square metres face free space", area);

  vh_mesh_destroy(mesh);
}

static void check_sphere(vh_context *context, vec centre) {
  vec offsets[26];
  for (int i = 0; i < 26; i++) {
    int cell = i + (i >= 13), x = cell % 3 - 1, y = cell / 3 % 3 - 1, z = cell / 9 - 1;
    offsets[i] = unit((vec){x, y, z});
  }
  const scene s = {centre, .radius_m = 0.25};
  const sensor with = {centred_camera(160, 160, 280), .depth_type = VH_DEPTH_FLOAT32};
  vh_mesh *mesh = scan(context, &s, &with, offsets, COUNT_OF(offsets));
  CHECK(isinf(check_mesh_is_sound(mesh, centre)), "the sphere is not watertight");
  /* Vertices - edges + faces is 2 for one closed surface with no handle. */
  CHECK_EQUAL(mesh->vertex_count - mesh->triangle_count / 2, 2);
  check_accuracy(mesh, &s);
  double volume = 0;
  for (size_t i = 0; i < mesh->triangle_count; i++) {
    vec corner, area = area_vector(mesh, i, &s, &corner);
    volume += dot(area, corner) / 6;
  }
  double ratio = volume / (4 * M_PI / 3 * pow(s.radius_m, 3));
  CHECK(fabs(ratio - 1) < 0.05, "the signed volume is %g of the sphere's", ratio);
  vh_mesh_destroy(mesh);
}

static void check_rod(vh_context *context, vec centre) {
  enum { SLICES = 20 };
  const vec offsets[] = {{0, 0, -0.7}, {0.3, 0, -0.6}, {-0.3, 0.1, -0.6}};
  const scene s = {centre, VOXEL_M, unit((vec){0.2, 1, 0.1}), {0, 0, -1}, 0.3};
  const sensor with = {.camera = centred_camera(160, 240, 300)};
  vh_mesh *mesh = scan(context, &s, &with, offsets, COUNT_OF(offsets));
  check_mesh_is_sound(mesh, centre);
  size_t hits[SLICES] = {0};
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    vec p = minus(vec_at(mesh->positions, i), centre);
    double slice = dot(p, s.rod_axis) / (2 * VOXEL_M) + SLICES / 2.0;
    if (slice >= 0 && slice < SLICES && fabs(length(across_rod(&s, p)) - s.radius_m) < VOXEL_M / 2)
      hits[(size_t)slice]++;
  }
  for (size_t i = 0; i < SLICES; i++) CHECK(hits[i], "slice %zu of the rod is lost", i);
  vh_mesh_destroy(mesh);
}

/* Noise of several voxels reaches the ambiguous cases of marching cubes. */
static void check_noise(vh_context *context, vec centre) {
  const vec offsets[] = {{0, 0, -0.6}, {0.3, 0.1, -0.5}};
  const scene s = ball_and_wall(centre);
  const sensor with = {centred_camera(160, 120, 110), .noise_m = 3 * VOXEL_M, .percent_missing = 2};
  vh_mesh *mesh = scan(context, &s, &with, offsets, COUNT_OF(offsets));
  check_mesh_is_sound(mesh, centre);
  CHECK_TRUE(mesh->triangle_count > 50000);
  vh_mesh_destroy(mesh);
}

static void at_each_centre(vh_context *context, const char *name,
                           void (*check)(vh_context *, vec)) {
  for (size_t i = 0; i < COUNT_OF(centres); i++) {
    scenario("%s, %.0f m from the origin", name, length(centres[i]));
    check(context, centres[i]);
  }
}

TEST_BOTH(grid, surfaces_are_accurate_and_whole) {
  at_each_centre(context, "plane", check_plane);
  at_each_centre(context, "sphere", check_sphere);
  at_each_centre(context, "rod", check_rod);
  at_each_centre(context, "noise", check_noise);
}
