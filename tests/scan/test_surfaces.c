/* What scans make of surfaces whose distances are known. */
#include "clouds.h"

static vec centre_of(const int32_t *key, int voxel, double voxel_m) {
  return (vec){(8 * key[0] + (voxel & 7) + 0.5) * voxel_m,
               (8 * key[1] + (voxel >> 3 & 7) + 0.5) * voxel_m,
               (8 * key[2] + (voxel >> 6) + 0.5) * voxel_m};
}

/* A disc of 30 voxels' radius, with the sensor 3 degrees above its plane. */
static void check_grazed_disc(vh_context *context, vec normal, double truncation) {
  const double voxel_m = 0.05, radius = 30 * voxel_m, reach = fmin(fmax(truncation, 2), 4);
  const vec along = unit(cross(normal, (vec){0.1, 1, 0.2})), across = cross(normal, along);
  const vec middle = add_scaled(add_scaled((vec){0, 0, 0}, 20, along), -1, normal);
  cloud c = cloud_create(20000);
  for (size_t i = 0; i < c.count; i++) {
    const double out = radius * sqrt((double)i / (double)c.count), turn = 2.399963 * (double)i;
    cloud_set(&c, i,
              add_scaled(add_scaled(middle, out * cos(turn), along), out * sin(turn), across));
    memcpy(c.colors[i], (uint8_t[]){255, 9, 130}, 3);
  }
  vh_grid *grid = open_grid(context, voxel_m,
                            (vh_grid_options){.truncation_voxels = truncation, .capacity = 64});
  fuse_cloud(grid, &c);
  snapshot s = snapshot_take(grid);
  double covered = 0;
  for (size_t n = 0; n < s.blocks * VH_BLOCK_VOXELS; n++) {
    const int32_t *key = snapshot_key(&s, n / VH_BLOCK_VOXELS);
    const block b = snapshot_find(&s, key);
    const int voxel = (int)(n % VH_BLOCK_VOXELS);
    if (!block_field(b, voxel, SAMPLES)) continue;
    const vec offset = minus(centre_of(key, voxel, voxel_m), middle);
    const double distance = dot(offset, normal) / voxel_m;
    CHECK_EQUAL(block_field(b, voxel, SAMPLES), 1);
    CHECK_TRUE(block_field(b, voxel, RED_SUM) == 255 && block_field(b, voxel, GREEN_SUM) == 9 &&
               block_field(b, voxel, BLUE_SUM) == 130 && block_field(b, voxel, COLOR_SAMPLES) == 1);
    CHECK_TRUE(fabs(distance) <= reach && length(offset) <= radius + 4.1 * voxel_m);
    if (length(add_scaled(offset, -distance * voxel_m, normal)) > radius * 0.9) continue;
    const double got = (block_field(b, voxel, DISTANCE_SUM) - 127.0) / 127 * truncation;
    CHECK(fabs(got - fmin(fmax(distance, -truncation), truncation)) < 0.03 + truncation / 254,
          "a voxel %g from the plane has %g", distance, got);
    covered += fabs(distance) < 0.75 * reach;
  }
  const double volume = M_PI * 27 * 27 * 1.5 * reach;
  CHECK(fabs(covered / volume - 1) < 0.02, "%g voxels of a band of %g", covered, volume);
  snapshot_free(&s), vh_grid_destroy(grid), cloud_free(&c);
}

TEST_BOTH(scan, voxels_hold_their_distance_from_a_plane_that_rays_only_graze) {
  const double truncations[] = {4, 1, 2.5, 32};
  const vec normals[] = {{0.3, -0.2, 1}, {1, 0.5, 0.1}, {-1, 0.83, -0.71}, {0.1, 0.2, -1}};
  for (size_t i = 0; i < COUNT_OF(normals); i++) {
    scenario("plane %zu", i);
    check_grazed_disc(context, unit(normals[i]), truncations[i]);
  }
}

TEST_BOTH(scan, a_ball_seen_from_inside_is_closed_round_and_coloured) {
  const double voxel_m = 0.04;
  const vec middle = {0.2, -0.1, 0.3};
  cloud c = cloud_create(30000);
  for (size_t i = 0; i < c.count; i++) {
    const double z = 1 - (2.0 * (double)i + 1) / (double)c.count, turn = 2.399963 * (double)i;
    const vec out = {sqrt(1 - z * z) * cos(turn), sqrt(1 - z * z) * sin(turn), z};
    cloud_set(&c, i, add_scaled(middle, 1, out));
    c.colors[i][0] = (uint8_t)(128 + 100 * out.x);
  }
  vh_grid *grid = open_grid(context, voxel_m, (vh_grid_options){.capacity = 64});
  fuse_cloud(grid, &c);
  vh_mesh *mesh = extract(grid, 1);
  CHECK_TRUE(mesh->triangle_count > 10000 && isinf(check_mesh_is_sound(mesh, middle)));
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const vec out = minus(vec_at(mesh->positions, i), middle);
    CHECK(fabs(length(out) - 1) < 0.06 * voxel_m, "a vertex is at radius %g", length(out));
    CHECK_TRUE(dot(vec_at(mesh->normals, i), out) < -0.99);
    CHECK_TRUE(fabs(mesh->colors[3 * i] - (128 + 100 * out.x)) < 3);
  }
  vh_mesh_destroy(mesh), vh_grid_destroy(grid), cloud_free(&c);
}

/* The share of places on the open road, out to `reach_m`, where the grid has the right height. */
static double road_found(vh_grid *grid, double reach_m) {
  enum { PLACES = 1000 };
  float places[PLACES][3], distances[PLACES];
  bool observed[PLACES];
  rng r = {5};
  for (size_t i = 0; i < PLACES; i++) {
    places[i][0] = (float)(random_between(&r, 5, reach_m) * (i % 2 ? 1 : -1));
    places[i][1] = (float)random_between(&r, -3, 3), places[i][2] = 0.1f;
  }
  OK(vh_grid_query(grid, &(vh_query){sizeof(vh_query), (const float *)places, PLACES,
                                     .observed = observed, .distances_m = distances}));
  double found = 0;
  for (size_t i = 0; i < PLACES; i++) found += observed[i] && fabs(distances[i] - 0.1) < 0.02;
  return found / PLACES;
}

TEST_BOTH(scan, one_sweep_gives_unbroken_level_road_between_its_rings) {
  cloud c = street_cloud((lidar){64, 1024, 0.03}, 0);
  vh_grid *grid = open_grid(context, STREET_VOXEL_M, (vh_grid_options){.depth_only = true});
  fuse_cloud(grid, &c);
  CHECK(road_found(grid, 15) > 0.99, "%g of the road is right", road_found(grid, 15));

  vh_mesh *mesh = extract(grid, 1);
  double close = 0, on_road = 0, level = 0;
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const vec at = vec_at(mesh->positions, i);
    close += street_distance((double[]){at.x, at.y, at.z}) < STREET_VOXEL_M / 4;
    if (fabs(at.y) > 3) continue;
    on_road++, level += mesh->normals[3 * i + 2] > 0.99 && fabs(at.z) < STREET_VOXEL_M / 10;
  }
  close /= (double)mesh->vertex_count;
  CHECK(close > 0.85, "%g of the vertices are close", close);
  CHECK(on_road > 5000 && level > 0.99 * on_road, "%g of %g on the road are level", level, on_road);
  vh_mesh_destroy(mesh), vh_grid_destroy(grid), cloud_free(&c);
}

TEST_BOTH(scan, a_wire_that_fits_no_plane_still_gives_a_surface_that_faces_the_sensor) {
  cloud c = cloud_create(500);
  for (size_t i = 0; i < c.count; i++) cloud_set(&c, i, (vec){10.03, 0, 0.01 * (double)i - 2.5});
  vh_grid *grid = open_grid(context, STREET_VOXEL_M, (vh_grid_options){.capacity = 64});
  fuse_cloud(grid, &c);
  vh_mesh *mesh = extract(grid, 1);
  CHECK_TRUE(mesh->triangle_count >= 48);
  for (size_t i = 0; i < mesh->vertex_count; i++)
    CHECK_TRUE(fabs(mesh->positions[3 * i] - 10.03) < 0.03 && mesh->normals[3 * i] < -0.95);
  vh_mesh_destroy(mesh), vh_grid_destroy(grid), cloud_free(&c);
}
