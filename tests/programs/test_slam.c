/* Tracking, trajectories, saved grids, previews and interrupts. */
#include "program.h"
#include "samples.h"

#include "room/room.h"

#include <inttypes.h>
#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

PROGRAM_SUITE(slam);

enum { TOUR = 100, WALK = 8 }; /* a walk is the start of a tour of so many frames */

static void remove_frames(int first, int end) {
  for (int i = first; i < end; i++) move_frame(i, format("in/unused-%d", i));
}

static void write_walk(void) {
  write_sample(TOUR);
  remove_frames(WALK, TOUR);
}

/* Returns the number of lines. */
static int read_trajectory(const char *path, double lines[WALK][8]) {
  const file_bytes file = read_file(path);
  int count = 0;
  for (char *at = file.data; *at; at++, count++) {
    cr_assert_lt(count, WALK);
    for (int i = 0; i < 8; i++) lines[count][i] = strtod(at, &at);
    cr_assert_eq(*at, '\n');
  }
  free(file.data);
  return count;
}

/* The largest difference between the line's pose, as a matrix, and the true one of its frame. */
static double line_error(const double line[8]) {
  const double x = line[4], y = line[5], z = line[6], w = line[7];
  const double got[12] = {
      1 - 2 * (y * y + z * z), 2 * (x * y - z * w),     2 * (x * z + y * w),     line[1],
      2 * (x * y + z * w),     1 - 2 * (x * x + z * z), 2 * (y * z - x * w),     line[2],
      2 * (x * z - y * w),     2 * (y * z + x * w),     1 - 2 * (x * x + y * y), line[3]};
  double want[16], most = 0;
  room_pose(line[0] / TOUR, want);
  for (int i = 0; i < 12; i++)
    if (!(fabs(got[i] - want[i]) <= most)) most = fabs(got[i] - want[i]);
  return most;
}

Test(slam, a_trajectory_has_the_frames_numbers_and_poses) {
  double lines[WALK][8];
  write_walk();
  remove_frames(0, 2);
  fuse(SAMPLE "--trajectory path.txt");
  cr_assert_eq(read_trajectory("path.txt", lines), WALK - 2);
  for (int i = 0; i < WALK - 2; i++) cr_expect(lines[i][0] == i + 2 && line_error(lines[i]) < 1e-8);
}

Test(slam, tracking_takes_only_the_first_pose) {
  double lines[WALK][8];
  write_walk();
  outcome run = fuse(SAMPLE "--track --trajectory all.txt -o all.ply --json");
  cr_expect_eq(json_number(&run, "tracked_frames"), WALK);
  const double error_m = json_number(&run, "trajectory_error_m");
  cr_expect(error_m > 1e-5 && error_m < 0.02, "%g m", error_m);
  cr_assert_eq(read_trajectory("all.txt", lines), WALK);
  for (int i = 0; i < WALK; i++) cr_expect_lt(line_error(lines[i]), i ? 0.05 : 1e-8, "line %d", i);

  write_text(frame_path("in", 1, "pose.txt"), "-inf -inf -inf -inf");
  for (int i = 2; i < WALK; i++) remove_file(frame_path("in", i, "pose.txt"));
  cr_expect_eq(fuse_hash(SAMPLE "--track --trajectory first.txt"), hash_file("all.ply"));
  cr_expect_eq(hash_file("first.txt"), hash_file("all.txt"));

  write_text(frame_path("in", 0, "pose.txt"), "2 0 0 0 0 1 0 0 0 0 1 0 0 0 0 1");
  expect_refusal(SAMPLE "--track -o out.ply", 1, "frame-000000.pose.txt", "not rigid");
  remove_file(frame_path("in", 0, "pose.txt"));
  run = fuse(SAMPLE "--track --trajectory none.txt --json");
  expect_text(run.out, "\"trajectory_error_m\": null");
  cr_assert_eq(read_trajectory("none.txt", lines), WALK);
  cr_expect(lines[0][1] == 0 && lines[0][2] == 0 && lines[0][3] == 0 && lines[0][7] == 1);
}

/* Twice the tracked positions, in another frame, leave an error of their own spread. */
Test(slam, the_error_is_taken_after_a_rigid_alignment) {
  double lines[WALK][8], mean[4] = {0}, squares = 0;
  write_walk();
  remove_file(frame_path("in", 0, "pose.txt"));
  fuse(SAMPLE "--track --trajectory path.txt");
  cr_assert_eq(read_trajectory("path.txt", lines), WALK);
  for (int i = 1; i < WALK; i++) {
    write_text(frame_path("in", i, "pose.txt"),
               format("1 0 0 %.9f 0 1 0 %.9f 0 0 1 %.9f 0 0 0 1", 5 + 2 * lines[i][2],
                      -2 * lines[i][3], 1 - 2 * lines[i][1]));
    for (int a = 1; a < 4; a++) mean[a] += lines[i][a] / (WALK - 1);
  }
  for (int i = 1; i < WALK; i++)
    for (int a = 1; a < 4; a++) squares += pow(lines[i][a] - mean[a], 2) / (WALK - 1);
  const outcome run = fuse(SAMPLE "--track --trajectory path.txt --json");
  cr_expect_float_eq(json_number(&run, "trajectory_error_m"), sqrt(squares), 1e-5);
}

Test(slam, lost_frames_are_reported_and_left_out) {
  double lines[WALK][8];
  write_sample(TOUR);
  for (int i = WALK - 1; i >= 5; i--) move_frame(i - 2, format("in/frame-%06d", i));
  move_frame(TOUR * 3 / 4, "in/frame-000004");
  remove_frames(WALK, TOUR * 3 / 4), remove_frames(TOUR * 3 / 4 + 1, TOUR);
  write_flat_depth(frame_path("in", 3, "depth.png"), 0);
  const outcome run = run_fuse(SAMPLE "--track --trajectory path.txt -o with.ply");
  cr_expect_eq(run.status, 0);
  expect_text(run.err, "frame 3: tracking is lost");
  expect_text(run.err, "frame 5: tracking has resumed");
  expect_text(run.out, "6 tracked, 2 lost, 0 degenerate");
  cr_assert_eq(read_trajectory("path.txt", lines), WALK - 2);
  cr_expect_eq(lines[3][0], 5);
  lines[WALK - 3][0] -= 2; /* its place in the tour */
  cr_expect_lt(line_error(lines[WALK - 3]), 0.05);
}

Test(slam, a_bare_wall_is_reported_and_left_out) {
  write_wall();
  const uint64_t alone = fuse_hash(SAMPLE "--save wall.vhg");
  write_flat_depth(frame_path("in", 0, "depth.png"), 1490);
  const outcome run = run_fuse(SAMPLE "--load wall.vhg --track -o out.ply --json");
  expect_text(run.err, "frame 0: tracking is degenerate");
  cr_expect_eq(json_number(&run, "degenerate_frames"), 1);
  cr_expect_eq(hash_file("out.ply"), alone);
}

/* It changes with the room, fusion, ray casting or the tracker. Take a new one only when such a
 * change is meant. */
static void expect_golden_walk(void) {
  const uint64_t hash = hash_file("path.txt");
  cr_expect_eq(hash, 0xcf389cf7a2fbd899, "the trajectory's hash is 0x%016" PRIx64, hash);
}

Test(slam, the_walk_is_golden) {
  write_walk();
  fuse(SAMPLE "--track --trajectory path.txt");
  expect_golden_walk();
}

Test(slam, the_walk_is_golden_on_the_gpu) {
  write_walk();
  fuse_hash_on_gpu(SAMPLE "--track --trajectory path.txt");
  expect_golden_walk();
}

Test(slam, the_kitchen_walk_loses_no_frame) {
  make_link(require_data("kitchen-walk"), "walk");
  const outcome run = fuse("walk --track --trajectory path.txt --json");
  cr_expect_eq(json_number(&run, "tracked_frames"), 80);
  cr_expect_lt(json_number(&run, "trajectory_error_m"), 0.022);
}

Test(slam, a_saved_grid_goes_on_as_if_never_stopped) {
  write_sample(4);
  const uint64_t whole = fuse_hash(SAMPLE "--save whole.vhg");
  make_folder("rest");
  make_link("../in/camera-intrinsics.txt", "rest/camera-intrinsics.txt");
  move_frame(2, "rest/frame-2"), move_frame(3, "rest/frame-3");
  fuse(SAMPLE "--save grid.vhg");
  cr_expect_neq(hash_file("grid.vhg"), hash_file("whole.vhg"));
  cr_expect_eq(fuse_hash("rest --device cpu --load grid.vhg --save grid.vhg"), whole);
  cr_expect_eq(hash_file("grid.vhg"), hash_file("whole.vhg"));

  const outcome run = fuse("--device cpu --load grid.vhg -o out.ply --json");
  cr_expect(json_number(&run, "frames") == 0 && json_number(&run, "voxel_size_m") == 0.04);
  cr_expect_eq(hash_file("out.ply"), whole);
}

Test(slam, files_that_cannot_serve_are_refused) {
  write_sample(1);
  fuse(SAMPLE "--save grid.vhg");
  expect_refusal("--device cpu --load grid.vhg --voxel 0.02 -o out.ply", 1, "grid.vhg", "--voxel");
  expect_refusal("--device cpu --load absent.vhg -o out.ply", 1, "--load", "absent.vhg");
  const file_bytes saved = read_file("grid.vhg");
  write_file("cut.vhg", saved.data, saved.size / 2);
  free(saved.data);
  expect_refusal("--device cpu --load cut.vhg -o out.ply", 1, "--load", "cut.vhg");
  expect_refusal("--load grid.vhg -o ./grid.vhg", 2, "grid.vhg", "two options");
  expect_refusal("--save in/../new -o new", 2, "new", "two options");
  expect_refusal("--load grid.vhg --track -o out.ply", 2, "--track", "folder");
  expect_refusal("--preview view.jpg", 2, "--preview", "PNG");
  static const char *const outputs[] = {"--save", "--trajectory", "--preview"};
  for (int i = 0; i < 3; i++)
    expect_refusal(format(SAMPLE "-o out.ply %s no/file", outputs[i]), 1, "no/file",
                   "cannot write");
  cr_expect_eq(count_entries("."), 3);
}

/* Returns the share of pixels that show a surface, none of which may be in a corner. */
static double covered_share(const char *path, bool *has_color) {
  png_image png = {.version = PNG_IMAGE_VERSION};
  cr_assert(png_image_begin_read_from_file(&png, path) && png.format == PNG_FORMAT_RGB);
  const size_t pixels = (size_t)png.width * png.height;
  uint8_t(*rgb)[3] = malloc(3 * pixels);
  cr_assert(rgb && png_image_finish_read(&png, NULL, rgb, 0, NULL));
  size_t covered = 0;
  *has_color = false;
  for (size_t i = 0; i < pixels; i++) {
    covered += rgb[i][2] != 255;
    *has_color |= rgb[i][0] != rgb[i][2];
  }
  cr_expect(rgb[0][2] == 255 && rgb[pixels - 1][2] == 255);
  free(rgb);
  return (double)covered / (double)pixels;
}

Test(slam, a_preview_shows_the_result) {
  bool has_color = false;
  write_sample(6);
  fuse(SAMPLE "--preview room.png --save room.vhg");
  cr_expect(covered_share("room.png", &has_color) > 0.15 && has_color);
  move_file("in", "room");
  write_wall();
  fuse(SAMPLE "--save wall.vhg");
  fuse("--device cpu --load wall.vhg --preview wall.png");
  cr_expect(covered_share("wall.png", &has_color) > 0.5 && !has_color);
}

/* Frame 3 comes through a pipe, so the signal is sent after the start and before the end. */
Test(slam, an_interrupt_writes_what_was_fused) {
  double lines[WALK][8];
  write_walk();
  move_file(frame_path("in", 3, "depth.png"), "held.png");
  cr_assert_eq(mkfifo("pipe", 0600), 0);
  make_link("../pipe", frame_path("in", 3, "depth.png"));
  const outcome run = run_fuse(SAMPLE "--track -o cut.ply --trajectory cut.txt --save cut.vhg & "
                                      "{ kill -INT $!; cat held.png; } > pipe; wait $!");
  cr_expect_eq(run.status, 130, "exit %d: %s", run.status, run.err);
  const int fused = read_trajectory("cut.txt", lines);
  cr_assert(fused >= 1 && fused < WALK);
  expect_text(run.err, format("interrupted after %d of %d frames", fused, WALK));

  move_file("held.png", frame_path("in", 3, "depth.png"));
  remove_frames(fused, WALK);
  cr_expect_eq(fuse_hash(SAMPLE "--track --save short.vhg"), hash_file("cut.ply"));
  cr_expect_eq(hash_file("short.vhg"), hash_file("cut.vhg"));
}

Test(slam, no_output_replaces_a_file_of_the_recording) {
  write_walk();
  const uint64_t before = hash_file("in/frame-000003.depth.png");
  expect_refusal(SAMPLE "--preview ./in/frame-000003.depth.png", 1, "frame-000003", "recording");
  cr_expect_eq(hash_file("in/frame-000003.depth.png"), before);
}

Test(slam, a_save_follows_a_link_to_a_new_file) {
  write_wall();
  cr_assert_eq(symlink("real.vhg", "in/link.vhg"), 0);
  fuse(SAMPLE "--save in/link.vhg");
  fuse(SAMPLE "--save plain.vhg");
  cr_expect_eq(hash_file("in/real.vhg"), hash_file("plain.vhg"));
}

Test(slam, unsound_recorded_poses_neither_start_a_run_nor_count_in_its_error) {
  write_walk();
  write_text(frame_path("in", 5, "pose.txt"), "0 0 0 0 0 0 0 0 0 0 0 0 0 0 0 0");
  const outcome run = fuse(SAMPLE "--track --trajectory path.txt --json");
  cr_expect_lt(json_number(&run, "trajectory_error_m"), 0.02);
  write_text(frame_path("in", 0, "pose.txt"), "1 0 0 0 0 1 0 0 0 0 1");
  expect_refusal(SAMPLE "--track -o out.ply", 1, "frame-000000.pose.txt", "origin");
}

Test(slam, a_bare_wall_does_not_start_the_grid) {
  write_walk();
  write_flat_depth(frame_path("in", 0, "depth.png"), 1500);
  remove_file(frame_path("in", 0, "color.png"));
  const outcome run = run_fuse(SAMPLE "--track --trajectory path.txt");
  expect_text(run.out, "7 tracked, 0 lost, 1 degenerate");
}
