/* The mesh is right, and has the same bytes however it is made. */
#include "program.h"
#include "samples.h"

#include "room/room.h"

#include <inttypes.h>
#include <math.h>
#include <stdlib.h>

PROGRAM_SUITE(results);

#define ROOM_VOXEL_M 0.01 /* the default */

/* It changes with the room, the fusion rule, the mesher or the file format. Take a new one only
 * when such a change is meant and the rest of the_room_is_true_and_golden passes. */
static void expect_golden_room(uint64_t hash) {
  cr_expect_eq(hash, 0x12bf6ef6f338cac2, "the room's hash is 0x%016" PRIx64, hash);
}

Test(results, the_room_is_true_and_golden) {
  expect_golden_room(fuse_hash("--device cpu"));
  const ply_mesh mesh = read_ply("out.ply");
  cr_assert(mesh.has_color && mesh.vertex_count > 300000, "%zu vertices", mesh.vertex_count);
  size_t close = 0, outward = 0;
  double worst = 0;
  for (size_t i = 0; i < mesh.vertex_count; i++) {
    const float *p = mesh.vertices[i].position, *n = mesh.vertices[i].normal;
    const double here = room_distance(p[0], p[1], p[2]), step = ROOM_VOXEL_M / 2;
    close += fabs(here) < ROOM_VOXEL_M / 2;
    outward += room_distance(p[0] + step * n[0], p[1] + step * n[1], p[2] + step * n[2]) > here;
    worst = fmax(worst, fabs(here));
  }
  cr_expect_geq(100 * close, 95 * mesh.vertex_count, "%zu of %zu", close, mesh.vertex_count);
  cr_expect_geq(100 * outward, 95 * mesh.vertex_count, "%zu of %zu", outward, mesh.vertex_count);
  cr_expect_lt(worst, 5 * ROOM_VOXEL_M, "%f m", worst);
  free(mesh.vertices);
}

Test(results, the_room_is_golden_on_the_gpu) { expect_golden_room(fuse_hash_on_gpu("")); }

/* Four rooms in a square, 4.5 m apart, of which the walk must see each. */
Test(results, the_building_is_true_and_golden) {
  const uint64_t hash = fuse_hash("--rooms 4 --frames 0:499:20 --voxel 0.03 --device cpu");
  cr_expect_eq(hash, 0x744d4315abd12f81, "the building's hash is 0x%016" PRIx64, hash);
  const ply_mesh mesh = read_ply("out.ply");
  size_t in_room[4] = {0}, close = 0, counted = 0;
  for (size_t i = 0; i < mesh.vertex_count; i++) {
    const float *p = mesh.vertices[i].position;
    const int column = p[0] > 2.25, row = p[1] > 2.25;
    if (p[2] < 0.05) continue; /* the aisles' floor is no part of a room */
    counted++, in_room[column + 2 * row]++;
    close += fabs(room_distance(p[0] - 4.5 * column, p[1] - 4.5 * row, p[2])) < 0.03;
  }
  cr_expect_geq(100 * close, 90 * counted, "%zu of %zu", close, counted);
  for (int room = 0; room < 4; room++) cr_expect_gt(in_room[room], 10000);
  free(mesh.vertices);
}

Test(results, the_thread_count_changes_no_byte) {
  write_sample(12);
  uint64_t single = 0;
  for (int threads = 1; threads <= 7; threads += 2) {
    setenv("OMP_NUM_THREADS", format("%d", threads), 1);
    const outcome run = fuse(SAMPLE "-o out.ply --json");
    cr_expect_eq(json_number(&run, "threads"), threads);
    if (threads == 1) single = hash_file("out.ply");
    cr_expect_eq(hash_file("out.ply"), single, "%d threads", threads);
  }
}

/* Makes "forward", a link to the kitchen, and "backward", its frames numbered the other way. */
static void link_kitchen(void) {
  static const char *const kinds[] = {"depth.png", "color.jpg", "pose.txt"};
  make_link(require_data("kitchen"), "forward");
  make_folder("backward");
  make_link("../forward/camera-intrinsics.txt", "backward/camera-intrinsics.txt");
  for (int i = 0; i < 1000; i += 10)
    for (int k = 0; k < 3; k++)
      make_link(frame_path("../forward", i, kinds[k]), frame_path("backward", 1000 - i, kinds[k]));
}

Test(results, the_kitchen_is_the_same_backward) {
  link_kitchen();
  cr_expect_eq(fuse_hash("forward --device cpu --voxel 0.02"),
               fuse_hash("backward --device cpu --voxel 0.02"));
  const ply_mesh mesh = read_ply("out.ply");
  cr_expect(mesh.vertex_count > 80000 && mesh.vertex_count < 130000, "%zu vertices",
            mesh.vertex_count);
  free(mesh.vertices);
}

Test(results, the_kitchen_is_the_same_on_the_gpu) {
  link_kitchen();
  const uint64_t gpu = fuse_hash_on_gpu("forward");
  cr_expect_eq(fuse_hash_on_gpu("backward"), gpu);
  cr_expect_eq(fuse_hash("forward --device cpu"), gpu);
}
