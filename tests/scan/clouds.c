#include "clouds.h"

cloud cloud_create(size_t count) {
  cloud c = {count,
             allocate(count, sizeof *c.points),
             allocate(count, sizeof *c.colors),
             {{1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1}}};
  random_fill(&(rng){count}, c.colors, count * sizeof *c.colors);
  return c;
}

void cloud_set(cloud *c, size_t number, vec point) {
  float *to = c->points[number];
  to[0] = (float)point.x, to[1] = (float)point.y, to[2] = (float)point.z;
}

void cloud_free(cloud *c) { free(c->points), free(c->colors); }

cloud street_cloud(lidar scanner, int number) {
  cloud c = cloud_create((size_t)scanner.beams * (size_t)scanner.columns);
  street_pose(number, c.from.m);
  c.count = street_scan(scanner, c.from.m, c.points);
  return c;
}

cloud small_cloud(int number) { return street_cloud((lidar){12, 150, 0.02}, number); }

vh_scan scan_of(const cloud *c) {
  return (vh_scan){.struct_size = sizeof(vh_scan),
                   .points = c->points,
                   .count = c->count,
                   .point_stride_bytes = sizeof *c->points,
                   .world_from_scan = c->from.m,
                   .color = (const uint8_t *)c->colors};
}

vh_scan scan_placed(stage *s, const cloud *c) {
  vh_scan scan = scan_of(c);
  scan.points = stage_in(s, c->points, c->count * sizeof *c->points, sizeof(float));
  scan.color = stage_in(s, c->colors, c->count * sizeof *c->colors, 1);
  scan.world_from_scan = stage_in(s, c->from.m, sizeof c->from.m, sizeof(double));
  return scan;
}

void fuse_cloud(vh_grid *grid, const cloud *c) {
  const vh_scan scan = scan_of(c);
  OK(vh_grid_fuse_scan(grid, &scan));
}

vh_grid *expected_grid(const cloud *clouds, size_t count) {
  vh_context *cpu = open_cpu(1);
  vh_grid *grid = open_grid(cpu, STREET_VOXEL_M, (vh_grid_options){.capacity = 16});
  vh_context_destroy(cpu);
  for (size_t i = 0; i < count; i++) fuse_cloud(grid, &clouds[i]);
  return grid;
}

void check_holds(const vh_grid *grid, const cloud *clouds, size_t count) {
  vh_grid *expected = expected_grid(clouds, count);
  check_same_voxels(grid, expected);
  vh_grid_destroy(expected);
}
