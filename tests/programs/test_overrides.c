/* The options that describe loose files, or override what a layout says. */
#include "program.h"
#include "recordings.h"
#include "samples.h"

PROGRAM_SUITE(overrides);

static uint64_t reference_hash(void) {
  write_seven_scenes();
  const uint64_t hash = fuse_hash(SAMPLE);
  move_file("in", "reference");
  return hash;
}

static const char *loose(const char *poses) {
  return format(
      "--device cpu --voxel 0.04 --depth in/z --color in/pictures --poses %s --intrinsics %s",
      poses, sample_intrinsics());
}

Test(overrides, loose_files_pair_in_numeric_order_with_or_without_a_folder) {
  const uint64_t expected = reference_hash();
  write_loose();
  cr_expect_eq(fuse_hash(loose("in/path.txt")), expected);
  cr_expect_eq(fuse_hash(SAMPLE "--depth z --color pictures --poses path.txt "
                                "--intrinsics reference/camera-intrinsics.txt"),
               expected);
  /* Decimals order by value, and one folder may hold every kind of file. */
  static const char *const times[FRAMES] = {"9.5", "10.025", "10.25", "10.3"};
  for (int i = 0; i < FRAMES; i++)
    move_file(format("in/z/d %d.png", 8 + i), format("in/z/%s.png", times[i]));
  cr_expect_eq(fuse_hash(loose("in/path.txt")), expected);
  cr_expect_eq(fuse_hash(format("--device cpu --voxel 0.04 --depth reference --color reference "
                                "--poses reference --intrinsics %s",
                                sample_intrinsics())),
               expected);
}

Test(overrides, every_form_of_pose_file) {
  const uint64_t expected = reference_hash();
  write_loose();
  for (int form = 0; form < POSE_FORMS; form++) {
    write_poses("poses.txt", form, FRAMES, false);
    const uint64_t hash = fuse_hash(loose("poses.txt"));
    if (form < QUATERNION)
      cr_expect_eq(hash, expected, "form %d", form);
    else
      expect_room();
  }
}

Test(overrides, a_pose_that_is_not_finite_skips_its_frame_alone) {
  write_loose();
  const uint64_t expected = fuse_hash(format("%s --frames :2", loose("in/path.txt")));
  write_text("poses.csv", "r00,r01,r02,tx,and,so,on\n");
  for (int i = 0; i < FRAMES; i++) {
    double pose[16];
    frame_pose(i, pose);
    if (i == 3) pose[7] = 1 / (3. - i);
    append_pose("poses.csv", LINE_3X4, i, pose);
  }
  cr_expect_eq(fuse_hash(loose("poses.csv")), expected);
}

Test(overrides, a_pose_file_that_cannot_be_understood_is_named_with_its_line) {
  static const char *const cases[][2] = {
      {"# nothing\n", "no poses"},
      {"x,y,z,q_w,q_x,q_y,q_z\n0,0,0,1,0,0,0\n", "qw before qx"},
      {"1 2 3 4 5\n", "line 1: holds 5 numbers"},
      {"0 0 0 0 0 0 1\n\n0 0 0 0 0 1\n", "line 3: holds 6 numbers"},
      {"0,5 0,5 0 0 0 0 1\n", "not a comma"},
      {"0 0 0 0 0 0 1\n0 0 0 0 0 O 1\n", "line 2: \"O\""},
      {IDENTITY_POSE "1 0 0 0\n", "ends inside the matrix that starts on line 5"},
      {"0 0 1\n" IDENTITY_POSE IDENTITY_POSE, "line 6: expected three numbers"},
      {IDENTITY_POSE "2 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n" IDENTITY_POSE IDENTITY_POSE,
       "line 5: "}};
  write_loose();
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    write_text("poses.txt", cases[i][0]);
    expect_refusal(format("%s -o out.ply", loose("poses.txt")), 1, "poses.txt: ", cases[i][1]);
  }
}

Test(overrides, a_column_that_is_missing_shows_in_the_quaternions_length) {
  write_wall();
  write_text("poses.txt", "0.5 0 0 0.3 0 0 0.4\n"); /* with a time, and without qw */
  const outcome run = run_fuse(SAMPLE "--poses poses.txt -o out.ply");
  cr_expect_eq(run.status, 0);
  expect_text(run.err, "poses.txt: line 1: the quaternion has a length of 0.5; check");
}

Test(overrides, each_replaces_a_part_of_a_layout_even_a_damaged_one) {
  const uint64_t expected = reference_hash();
  write_loose();
  move_file("in", "loose");
  write_replica();
  write_text("in/cam_params.json", "{");
  write_text("in/office0/traj.txt", "damaged");
  expect_refusal(SAMPLE "-o out.ply", 1, "cam_params.json", "JSON");
  cr_expect_eq(fuse_hash(format(
                   "in/office0 --device cpu --voxel 0.04 --depth loose/z --color loose/pictures "
                   "--poses loose/path.txt --depth-scale 1000 --intrinsics %s",
                   sample_intrinsics())),
               expected);
  write_text("reference/frame-000002.pose.txt", "damaged");
  cr_expect_eq(fuse_hash("reference --device cpu --voxel 0.04 --poses loose/path.txt"), expected);
}

Test(overrides, poses_may_be_those_of_the_frames_that_are_present) {
  write_seven_scenes();
  const uint64_t expected = fuse_hash(SAMPLE);
  move_frame(3, "in/frame-9");
  write_text("in/frame-5.pose.txt", IDENTITY_POSE);
  write_poses("poses.txt", LINE_4X4, FRAMES, false);
  cr_expect_eq(fuse_hash(SAMPLE "--poses poses.txt"), expected);
}

Test(overrides, frames_are_chosen_by_position_with_the_last_included) {
  static const struct {
    const char *range;
    int frames;
  } cases[] = {{"0:3", 4}, {"1:2:1", 2}, {"::3", 2},    {"2", 1},
               {"2:", 2},  {":0", 1},    {"1:999:2", 2}};
  write_seven_scenes();
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++) {
    const outcome run = fuse(format(SAMPLE "-o out.ply --json --frames %s", cases[i].range));
    cr_expect_eq(json_number(&run, "frames"), cases[i].frames, "%s", cases[i].range);
  }
  const uint64_t odd = hash_file("out.ply");
  expect_refusal(SAMPLE "-o out.ply --frames 4:9", 1, "--frames", "0 to 3");
  move_frame(0, "in/unused-0"), move_frame(2, "in/unused-2");
  cr_expect_eq(fuse_hash(SAMPLE), odd);
}

Test(overrides, wrong_usage) {
  static const char *const cases[][2] = {{"--frames", "3:1"},
                                         {"--frames", "0:9:0"},
                                         {"--frames", "-1:5"},
                                         {"--frames", "1:2:3:4"},
                                         {"--frames", "1-5"},
                                         {"--frames", "0:99999999999999999999"},
                                         {"--depth-scale", "0"},
                                         {"--depth-scale", "nan"},
                                         {"--intrinsics", "525,525,320"},
                                         {"--intrinsics", "0,1,2,3"},
                                         {"--intrinsics", "1,1,nan,1"}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_refusal(format("in -o out.ply %s %s", cases[i][0], cases[i][1]), 2, cases[i][0],
                   format("not \"%s\"", cases[i][1]));
  expect_refusal("-o out.ply --poses poses.txt", 2, "--poses", "--depth DIR");
  expect_refusal("in -o out.ply --invert-poses=yes", 2, "--invert-poses", "no value");
}

Test(overrides, no_output_replaces_a_list_or_a_calibration) {
  write_redwood();
  write_poses("poses.txt", QUATERNION, FRAMES, false);
  static const char *const files[] = {"poses.txt", "in/trajectory.log", "in/sensor.json"};
  for (int i = 0; i < 3; i++)
    expect_refusal(format(SAMPLE "--poses poses.txt --trajectory %s", files[i]), 1, files[i],
                   "part of the recording");
}
