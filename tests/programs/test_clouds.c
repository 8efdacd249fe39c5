/* voxhash-fuse on KITTI odometry and on folders of PLY clouds. */
#include "drives.h"
#include "input/cloud.h"
#include "program.h"
#include "recording/recording.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

PROGRAM_SUITE(clouds);

#define CPU " --device cpu "
#define QUICK CPU "--voxel 0.5 "

static const lidar sparse = {16, 256, 0.02}, dense = {64, 720, 0.02};

static void expect_street(const char *path, double voxel_size_m) {
  const ply_mesh mesh = read_ply(path);
  size_t close = 0;
  for (size_t i = 0; i < mesh.vertex_count; i++) {
    const float *at = mesh.vertices[i].position;
    close += street_distance((double[]){at[0], at[1], at[2]}) < voxel_size_m / 4;
  }
  cr_expect(mesh.vertex_count > 3000 && close > 0.8 * (double)mesh.vertex_count,
            "%zu of %zu vertices are on the street", close, mesh.vertex_count);
  free(mesh.vertices);
}

static void expect_failure(const char *arguments, const char *culprit, const char *cause) {
  expect_refusal(format("%s -o out.ply" CPU, arguments), 1, culprit, cause);
}

/* ---- KITTI ---- */

Test(clouds, kitti_gives_the_street_with_no_flags_and_inverted_poses_are_named) {
  write_kitti(dense);
  const outcome run = fuse("in -o out.ply --json --trajectory path.txt --preview view.png" CPU);
  expect_text(run.out, "KITTI odometry");
  cr_expect(json_number(&run, "voxel_size_m") == 0.2 && json_number(&run, "max_depth_m") == 50);
  cr_expect_eq(json_number(&run, "frames"), DRIVE_SCANS);
  expect_street("out.ply", 0.2);
  cr_expect_gt(file_size("view.png"), 20000);
  const file_bytes path = read_file("path.txt");
  expect_text(path.data, "\n0.125");
  free(path.data);

  expect_failure("in --invert-poses", "07.txt", "leave out --invert-poses");
  write_drive_poses("in/poses/07.txt", true, true);
  expect_failure("in", "07.txt", "add --invert-poses");
  fuse("in -o out.ply --invert-poses" CPU);
  expect_street("out.ply", 0.2);
}

Test(clouds, kitti_is_the_same_by_any_of_its_folders_and_as_people_save_it) {
  write_kitti(sparse);
  const uint64_t clean = fuse_hash("in" QUICK);
  cr_expect_eq(fuse_hash(KITTI_SEQUENCE "/." QUICK), clean);
  cr_expect_eq(fuse_hash(KITTI_SEQUENCE "/velodyne/" QUICK), clean);
  write_text(KITTI_SEQUENCE "/calib.txt",
             "\xef\xbb\xbf# mine\r\n\r\nTr:\t0,-1,0,2.5e-001, 0,0,-1,-0.5, 1,0,0,-0.75\r\n");
  write_text(KITTI_SEQUENCE "/velodyne/._000000.bin", "stray");
  move_file(KITTI_SEQUENCE "/velodyne/000001.bin", KITTI_SEQUENCE "/velodyne/9.BIN");
  move_file(KITTI_SEQUENCE "/velodyne/000002.bin", KITTI_SEQUENCE "/velodyne/10.bin");
  move_file("in/poses/07.txt", KITTI_SEQUENCE "/poses.txt");
  cr_expect_eq(fuse_hash("in" QUICK), clean);
  fuse("in --frames 0:0 --save first.vhg" QUICK);
  cr_expect_eq(fuse_hash("in --frames 1:2 --load first.vhg" CPU), clean);
}

Test(clouds, what_kitti_lacks_is_named) {
  write_kitti(sparse);
  expect_failure("in --track", "000000.bin", "cannot be tracked");
  expect_failure("in --opengl-poses", "--opengl-poses", "no camera axes");
  expect_failure("in --depth-scale 1000", "point clouds", "no meaning");
  expect_failure("in --max-depth 3.1", "beyond the range", "--max-depth");
  expect_failure("in --max-depth 1000", "--max-depth 1000", "4000 voxels");
  write_text(KITTI_SEQUENCE "/velodyne/000002.bin", "seventeen letters");
  expect_failure("in", "000002.bin", "is cut");
  remove_file(KITTI_SEQUENCE "/velodyne/000002.bin");
  expect_failure("in", "07.txt", "3 poses for 2 frames");
  write_text(KITTI_SEQUENCE "/calib.txt", "P0: 1 0 0\n");
  expect_failure("in", "calib.txt", "data_odometry_calib.zip");
  write_text(KITTI_SEQUENCE "/calib.txt", "Tr: 1 0 0\n");
  expect_failure("in", "calib.txt", "12 finite numbers");
  remove_file(KITTI_SEQUENCE "/calib.txt");
  expect_failure("in", "07", "no calib.txt");
  remove_file("in/poses/07.txt");
  expect_failure("in", "no poses", "--poses");
  fuse_hash("in --frames 1:1" QUICK);
}

/* From the plane of the nearest vertex, or infinite if that is over a voxel away. */
static double distance_to(const ply_mesh *mesh, const double point[3], double voxel_size_m) {
  double least = voxel_size_m * voxel_size_m, distance = INFINITY;
  for (const struct ply_vertex *v = mesh->vertices; v < mesh->vertices + mesh->vertex_count; v++) {
    double square = 0, along = 0;
    for (int a = 0; a < 3; a++) {
      square += (point[a] - v->position[a]) * (point[a] - v->position[a]);
      along += (point[a] - v->position[a]) * v->normal[a];
    }
    if (square < least) least = square, distance = fabs(along);
  }
  return distance;
}

Test(clouds, the_points_of_real_kitti_scans_lie_on_their_mesh) {
  enum { SAMPLES = 200 };
  failure why;
  recording *source = recording_open(&(recording_options){.folder = require_data("kitti")}, &why);
  cr_assert(source, "%s", why.text);
  fuse_hash(format("'%s'" CPU, require_data("kitti")));
  const ply_mesh mesh = read_ply("out.ply");
  decoded_frame decoded = {0};
  for (size_t scan = 0; scan < recording_frame_count(source); scan++) {
    cr_assert(recording_decode(source, scan, &decoded, &why));
    int close = 0;
    for (size_t i = 0; i < SAMPLES; i++) {
      double ray[4] = {0, 0, 0, 1}, point[3] = {0};
      ray_of(&decoded.scan, i * decoded.scan.count / SAMPLES, ray);
      for (int k = 0; k < 12; k++) point[k / 4] += decoded.world_from_camera[k] * ray[k % 4];
      close += distance_to(&mesh, point, 0.2) < 0.1;
    }
    cr_expect_gt(close, 0.8 * SAMPLES, "%d points are within half a voxel", close);
  }
  expect_failure(format("'%s' --invert-poses", require_data("kitti")), "00.txt", "other direction");
  expect_failure(format("'%s' --pose-scale 0.001", require_data("kitti")), "00.txt",
                 "leave out --pose-scale");
  decoded_frame_free(&decoded), recording_close(source), free(mesh.vertices);
}

/* ---- PLY ---- */

typedef struct ply_style {
  const char *format, *line_end;
  bool is_double, has_extras;
  double origin; /* on each axis */
  bool is_in_world;
} ply_style;

static void put_value(FILE *file, const ply_style *style, const void *value, size_t bytes,
                      double number) {
  const bool is_big = strstr(style->format, "big") != NULL;
  if (*style->format == 'a') fprintf(file, "%.17g\t", number);
  for (size_t i = 0; *style->format != 'a' && i < bytes; i++)
    fputc(((const uint8_t *)value)[is_big ? bytes - 1 - i : i], file);
}

#define PUT(type, number) put_value(file, style, &(type){(type)(number)}, sizeof(type), number)

static void put_lines(FILE *file, const ply_style *style, const char *lines) {
  for (; *lines; lines++) *lines == '\n' ? fputs(style->line_end, file) : fputc(*lines, file);
}

/* With extras, a list and a short come before the position, and colours have 16 bits. */
static void write_cloud(const char *path, int number, const ply_style *style) {
  size_t count = 0;
  const float *points = drive_scan(sparse, number, &count);
  const char *real = style->is_double ? "double" : "float",
             *level = style->has_extras ? "uint16" : "uchar";
  const char *record_end = *style->format == 'a' ? "\n" : "";
  double pose[16];
  drive_pose(number, pose);
  FILE *file = fopen(path, "wb");
  cr_assert(file);
  put_lines(
      file, style,
      format("%sply\nformat %s 1.0\ncomment end_header is below\n"
             "element note 0\nproperty int n\nelement vertex %zu\n%s"
             "property %s x\nproperty %s y\nproperty %s z\n"
             "property %s red\nproperty %s green\nproperty %s blue\n"
             "element face 0\nproperty list uchar int vertex_indices\nelement camera 1\n"
             "property float view_px\nproperty float view_py\nproperty float view_pz\nend_header\n",
             style->has_extras ? "\xef\xbb\xbf" : "", style->format, count,
             style->has_extras ? "property list uchar float echoes\nproperty short ring\n" : "",
             real, real, real, level, level, level));
  for (size_t i = 0; i < count; i++) {
    if (style->has_extras) PUT(uint8_t, 2), PUT(float, 1.5), PUT(float, -2), PUT(int16_t, -300);
    const float *p = &points[4 * i];
    for (size_t a = 0; a < 3; a++) {
      const double *row = &pose[4 * a];
      const double at =
          style->is_in_world ? row[0] * p[0] + row[1] * p[1] + row[2] * p[2] + row[3] : p[a];
      style->is_double ? PUT(double, at + style->origin) : PUT(float, at);
    }
    for (int c = 0; c < 3; c++)
      style->has_extras ? PUT(uint16_t, 257 * (200 - 90 * c)) : PUT(uint8_t, 200 - 90 * c);
    put_lines(file, style, record_end);
  }
  for (int a = 0; a < 3; a++) PUT(float, style->origin);
  cr_assert_eq(fclose(file), 0);
}

static const ply_style plain = {"binary_little_endian", "\n"};

static void write_clouds(const ply_style *style) {
  for (int i = 0; i < DRIVE_SCANS; i++) write_cloud(format("in/scan %d.ply", 9 + i), i, style);
}

Test(clouds, every_encoding_of_ply_gives_the_same_coloured_mesh) {
  make_folder("in");
  write_clouds(&plain);
  write_drive_poses("in/poses.txt", false, false);
  const outcome run = fuse("in -o in/mesh.ply --json" CPU);
  const double voxel_size_m = json_number(&run, "voxel_size_m");
  cr_expect(voxel_size_m == 0.5 && json_number(&run, "max_depth_m") == 2000, "%s", run.out);
  cr_expect_eq(json_number(&run, "color_frames"), DRIVE_SCANS);
  const ply_mesh mesh = read_ply("in/mesh.ply");
  for (size_t i = 0; i < mesh.vertex_count; i++)
    cr_assert_arr_eq(mesh.vertices[i].color, ((uint8_t[]){200, 110, 20}), 3);
  free(mesh.vertices);
  fuse("in -o in/points.ply --points" CPU); /* neither output is taken for a scan below */

  const ply_style others[] = {{"ascii", "\n"},
                              {"ascii", "\r\n", true, true},
                              {"binary_big_endian", "\n", false, true},
                              {"binary_big_endian", "\r\n", true},
                              {"binary_little_endian", "\r", true, true}};
  for (size_t i = 0; i < sizeof others / sizeof *others; i++) {
    write_clouds(&others[i]);
    cr_expect_eq(fuse_hash("in" CPU), hash_file("in/mesh.ply"), "style %zu", i);
  }
}

Test(clouds, poses_may_be_above_beside_or_absent_and_a_viewpoint_is_heeded) {
  make_folder("in");
  write_clouds(&plain);
  const outcome run = run_fuse("in -o out.ply" QUICK);
  cr_expect_eq(run.status, 0);
  expect_text(run.err, "have no poses");
  write_drive_poses("poses.txt", false, true);
  expect_failure("in", "poses.txt", "add --invert-poses");
  write_drive_poses("poses.txt", false, false);
  const uint64_t posed = fuse_hash("in" QUICK);
  fuse_hash("in --voxel 0.2 --max-depth 10" CPU); /* farther out, this lidar is too sparse */
  expect_street("out.ply", 0.2);
  cr_assert_eq(
      run_command(
          "for n in 1 2 3; do sed -n ${n}p poses.txt >\"in/scan $((n+8)).txt\"; done; rm poses.txt")
          .status,
      0);
  cr_expect_eq(fuse_hash("in" QUICK), posed);

  make_folder("one");
  write_cloud("one/a.PLY", 0, &plain);
  const uint64_t alone = fuse_hash("one" QUICK);
  write_cloud("one/a.PLY", 0, &(ply_style){"ascii", "\n", true, .origin = 64});
  write_text("back.txt", "1 0 0 -64 0 1 0 -64 0 0 1 -64\n");
  cr_expect_eq(fuse_hash("one --poses back.txt" QUICK), alone);
}

Test(clouds, those_in_the_worlds_frame_are_named_and_then_fused_where_they_are) {
  make_folder("in");
  write_clouds(&(ply_style){"binary_little_endian", "\n", .is_in_world = true});
  expect_failure("in --world-clouds", "--world-clouds", "poses");
  write_drive_poses("in/poses.txt", false, false);
  expect_failure("in", "poses.txt", "add --world-clouds");
  fuse_hash("in --world-clouds --voxel 0.2 --max-depth 10 --trajectory world.txt" CPU);
  expect_street("out.ply", 0.2);
  write_clouds(&plain);
  fuse("in --trajectory own.txt" QUICK);
  cr_expect_eq(hash_file("world.txt"), hash_file("own.txt"));
}

#define XYZ "property float x\nproperty float y\nproperty float z\nend_header\n"
#define ASCII_VERTICES "ply\nformat ascii 1.0\nelement vertex "

Test(clouds, colours_are_read_at_the_scale_that_they_have) {
  static const char *const cases[][2] = {{"float", "1 0.2 0"},
                                         {"float", "255 51 0"},
                                         {"ushort", "65535 13107 0"},
                                         {"ushort", "255 51 0"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    const char *type = cases[i][0];
    write_text("a.ply", format(ASCII_VERTICES "1\nproperty %s r\nproperty %s g\nproperty %s b\n" XYZ
                                              "%s 1 2 3\n",
                               type, type, type, cases[i][1]));
    decoded_frame decoded = {0};
    failure why;
    cr_assert(read_ply_cloud(&(listed_frame){.path = "a.ply"}, &decoded, &why), "%s", why.text);
    cr_expect_arr_eq(decoded.scan.color, ((uint8_t[]){255, 51, 0}), 3, "case %zu", i);
    decoded_frame_free(&decoded);
  }
}

Test(clouds, a_ply_cloud_that_cannot_serve_is_named) {
  static const char *const cases[][2] = {
      {"", "not a PLY file"},
      {ASCII_VERTICES "1\n", "header has no end"},
      {"ply\nformat utf 1.0\n", "neither ASCII nor binary"},
      {"ply\nelement vertex 0\n" XYZ, "states no format"},
      {"ply\nformat ascii 1.0\n" XYZ, "before any element"},
      {"ply\nformat ascii 1.0\nend_header\n", "no element \"vertex\""},
      {ASCII_VERTICES "-1\n" XYZ, "whole number"},
      {ASCII_VERTICES "4000000000\n" XYZ, "limit"},
      {ASCII_VERTICES "200000000\n" XYZ "1 2 3\n", "is cut"},
      {ASCII_VERTICES "2\n" XYZ "1 2 3\n\n", "is cut"},
      {"ply\nformat binary_big_endian 1.0\nelement vertex 1\n" XYZ "12345678901", "is cut"},
      {"ply\nformat binary_big_endian 1.0\nelement vertex 1\n" XYZ "1234567890123", "holds more"},
      {ASCII_VERTICES "1\n" XYZ "1 2 3\n4 5 6\n", "holds more"},
      {ASCII_VERTICES "6\n" XYZ "900 0 0\n900 0 0\n900 0 0\n900 0 0\n900 0 0\n900 60 0\n",
       "sensor's frame"},
      {ASCII_VERTICES "1\nproperty half x\n", "type is unknown"},
      {ASCII_VERTICES "1\nproperty float x\nend_header\n1 2 3\n", "lack x, y or z"},
      {ASCII_VERTICES "1\n" XYZ "1 two 3\n", "line 8"},
      {ASCII_VERTICES "1\n" XYZ "1,5 2,5 3,5\n", "not a comma"},
      {ASCII_VERTICES "2\n" XYZ "0 0 0\nnan 1 1\n", "a point to fuse"},
      {ASCII_VERTICES "2\n" XYZ "500000 4000000 9\n500050 4000050 9\n", "sensor's frame"}};
  make_folder("in");
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    write_text("in/bad.ply", cases[i][0]);
    expect_failure("in", "bad.ply", cases[i][1]);
  }
}

Test(clouds, a_gpu_gives_the_same_mesh) {
  write_kitti(sparse);
  cr_expect_eq(fuse_hash_on_gpu("in"), fuse_hash("in" CPU));
}
