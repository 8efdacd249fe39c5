/* Recordings as people have them give the mesh of the clean one. */
#include "program.h"
#include "samples.h"

#include <math.h>
#include <stdlib.h>

PROGRAM_SUITE(layout);

Test(layout, sequences_with_intrinsics_one_level_up) {
  write_sample(3);
  const uint64_t flat = fuse_hash(SAMPLE);
  make_folder("in/seq-01");
  move_frame(0, "in/seq-01/frame-000000");
  move_frame(1, "in/seq-01/frame-000001");
  move_frame(2, "in/seq-01/frame-000002");
  cr_expect_eq(fuse_hash("in/seq-01/ --device cpu --voxel 0.04"), flat);

  make_folder("in/seq-02");
  write_text("in/seq-03.zip", "not a folder");
  make_folder("in/seq-04"); /* as Windows unpacks it */
  move_file("in/seq-01", "in/seq-04/seq-04");
  cr_expect_eq(fuse_hash(SAMPLE), flat);
}

Test(layout, every_sequence_is_fused_with_its_own_intrinsics) {
  write_sample(2);
  const uint64_t flat = fuse_hash(SAMPLE);
  for (int i = 0; i < 2; i++) {
    make_folder(format("in/seq-0%d", i));
    move_frame(i, format("in/seq-0%d/frame-000000", i));
    make_link("../true.txt", format("in/seq-0%d/camera-intrinsics.txt", i));
  }
  move_file("in/camera-intrinsics.txt", "in/true.txt");
  write_text("in/camera-intrinsics.txt", "50 0 40  0 50 30  0 0 1");
  cr_expect_eq(fuse_hash(SAMPLE), flat);
}

Test(layout, absent_intrinsics_are_those_of_7_scenes) {
  static uint16_t depth[640 * 480];
  for (int i = 0; i < 640 * 480; i++) depth[i] = 1510;
  write_wall();
  write_png(frame_path("in", 0, "depth.png"), 640, 480, PNG_FORMAT_LINEAR_Y, depth);
  write_text("in/camera-intrinsics.txt", "585 0 320  0 585 240  0 0 1");
  const uint64_t stated = fuse_hash(SAMPLE);
  remove_file("in/camera-intrinsics.txt");
  const outcome run = fuse(SAMPLE "-o out.ply");
  cr_expect_eq(hash_file("out.ply"), stated);
  expect_text(run.out, "7-Scenes default");
}

Test(layout, gaps_padding_order_case_and_stray_files_change_nothing) {
  write_sample(3);
  const uint64_t clean = fuse_hash(SAMPLE);
  move_frame(0, "in/frame-100");
  move_frame(1, "in/Frame-0020");
  move_frame(2, "in/frame-3");
  move_file("in/frame-3.depth.png", "in/frame-3.DEPTH.PNG");
  move_file("in/camera-intrinsics.txt", "in/Camera-Intrinsics.TXT");
  static const char *const strays[] = {
      ".DS_Store",         "._frame-3.depth.png",    "._frame-3.pose.txt",
      "frame-3.pose.txt~", "frame-7.depth.png.part", "Thumbs.db"};
  for (size_t i = 0; i < sizeof strays / sizeof *strays; i++)
    write_text(format("in/%s", strays[i]), "junk");
  move_file("in", "my caf\xc3\xa9");
  cr_expect_eq(fuse_hash("'my caf\xc3\xa9' --device cpu --voxel 0.04"), clean);
}

Test(layout, text_as_people_save_it) {
  /* Each stands before the first number, between numbers, between rows and after the last. */
  static const char *const styles[][4] = {
      {"", " ", "\r\n", "\r\n"},
      {"", " ", "\r", ""},
      {"\xef\xbb\xbf", "\t", "\t\n", ""},
      {"", ",", ",\n", "\n"},
      {"", "; ", "\n", "\n"},
      {"# frame 1, of 2\n% MATLAB\n", " ", " # row 3\n", "// done"},
      {"\n\n  ", "    ", "  \n\n", "\n\n\n"},
      {"[[", ", ", "],\n [", "]]"}};
  write_wall();
  write_text("in/frame-000000.pose.txt", "0 -1 0 0.25\n1 0 0 -0.5\n0 0 1 0\n0 0 0 1\n");
  const uint64_t clean = fuse_hash(SAMPLE);
  for (size_t i = 0; i < sizeof styles / sizeof *styles; i++) {
    const char *start = styles[i][0], *gap = styles[i][1], *row = styles[i][2], *end = styles[i][3];
    write_text("in/camera-intrinsics.txt",
               format("%s8.0e+001%s0%s40.%s0%s+60%s30%s0%s0%s1%s", start, gap, gap, row, gap, gap,
                      row, gap, gap, end));
    write_text("in/frame-000000.pose.txt",
               format("%s0%s-1%s0%s2.5E-001%s1%s0%s0%s-.5%s0%s0%s1%s0%s0%s0%s0%s1%s", start, gap,
                      gap, gap, row, gap, gap, gap, row, gap, gap, gap, row, gap, gap, gap, end));
    cr_expect_eq(fuse_hash(SAMPLE), clean, "style %zu", i);
  }
}

static void expect_wall_color(int red, int green, int blue, int tolerance) {
  fuse(SAMPLE "-o out.ply");
  const ply_mesh mesh = read_ply("out.ply");
  cr_assert(mesh.has_color && mesh.vertex_count > 1000);
  size_t wrong = 0;
  for (size_t i = 0; i < mesh.vertex_count; i++) {
    const uint8_t *color = mesh.vertices[i].color;
    wrong += abs(color[0] - red) + abs(color[1] - green) + abs(color[2] - blue) > tolerance;
  }
  cr_expect_eq(wrong, 0);
  free(mesh.vertices);
}

Test(layout, colour_in_every_kind_of_file) {
  uint8_t rgb[3 * SAMPLE_PIXELS], rgba[4 * SAMPLE_PIXELS], grey[SAMPLE_PIXELS];
  static const uint8_t orange[4] = {230, 120, 40, 128};
  for (size_t i = 0; i < sizeof rgba; i++) {
    rgba[i] = orange[i % 4];
    rgb[i % sizeof rgb] = orange[i % 3];
    grey[i % sizeof grey] = 77;
  }
  write_wall();
  write_jpeg("in/frame-000000.color.jpg", rgb);
  expect_wall_color(230, 120, 40, 6);

  /* From here on a PNG lies beside the JPEG, and is preferred. */
  const char *png = "in/frame-000000.color.png";
  write_png(png, SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_GRAY, grey);
  expect_wall_color(77, 77, 77, 0);
  write_png(png, SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_RGB, rgb);
  expect_wall_color(230, 120, 40, 0);
  write_png(png, SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_RGBA, rgba);
  expect_wall_color(230, 120, 40, 0);
  write_jpeg(png, rgb);
  expect_wall_color(230, 120, 40, 6);
}

Test(layout, depth_intrinsics_and_pose_put_a_wall_where_it_is) {
  write_wall();
  write_text("in/frame-000000.pose.txt", "0 -1 0 10\n1 0 0 20\n0 0 1 30\n0 0 0 1\n");
  fuse(SAMPLE "-o out.ply");
  const ply_mesh mesh = read_ply("out.ply");
  cr_expect_not(mesh.has_color);
  /* The image's edges, at 1.51 m, turned a quarter about z and moved. */
  const double expected[2][3] = {{10 - 1.51 * 41.5 / 60, 20 - 1.51 * 40.5 / 80, 31.51},
                                 {10 + 1.51 * 30.5 / 60, 20 + 1.51 * 55.5 / 80, 31.51}};
  for (int axis = 0; axis < 3; axis++) {
    float low = INFINITY, high = -INFINITY;
    for (size_t i = 0; i < mesh.vertex_count; i++) {
      low = fminf(low, mesh.vertices[i].position[axis]);
      high = fmaxf(high, mesh.vertices[i].position[axis]);
    }
    const double tolerance = axis == 2 ? 0.002 : 0.06;
    cr_expect_float_eq(low, expected[0][axis], tolerance, "axis %d: %f", axis, low);
    cr_expect_float_eq(high, expected[1][axis], tolerance, "axis %d: %f", axis, high);
  }
  free(mesh.vertices);
}

Test(layout, a_frame_with_no_valid_depth_is_no_error) {
  write_sample(2);
  const uint64_t without = fuse_hash(SAMPLE);
  static const uint16_t no_reading[] = {0, 65535, 4001};
  move_frame(0, "in/frame-5");
  move_frame(1, "in/frame-15");
  for (int i = 0; i < 3; i++) {
    write_flat_depth(frame_path("in", 10 * i, "depth.png"), no_reading[i]);
    write_text(frame_path("in", 10 * i, "pose.txt"), IDENTITY_POSE);
  }
  cr_expect_eq(fuse_hash(SAMPLE), without);
}

Test(layout, a_recording_longer_than_the_read_ahead_loses_no_frame) {
  write_wall();
  const uint64_t once = fuse_hash(SAMPLE);
  for (int i = 1; i < 600; i++) {
    make_link("frame-000000.depth.png", frame_path("in", i, "depth.png"));
    make_link("frame-000000.pose.txt", frame_path("in", i, "pose.txt"));
  }
  cr_expect_eq(fuse_hash(SAMPLE "--min-views 600"), once);
}
