/* What would give an empty or smeared mesh stops the run, and the option that it names cures it. */
#include "input/poses.h"
#include "program.h"
#include "recordings.h"
#include "samples.h"

PROGRAM_SUITE(diagnoses);

static void expect_stop(const char *options, const char *cause, const char *cure) {
  const size_t entries = count_entries(".");
  expect_refusal(format(SAMPLE "-o new.ply %s", options), 1, cause, cure);
  cr_expect_eq(count_entries("."), entries);
}

Test(diagnoses, an_unknown_layout) {
  write_loose();
  expect_stop("", "no frames found in any known layout", "--depth DIR");
}

Test(diagnoses, a_depth_scale_that_puts_the_scene_out_of_range) {
  write_seven_scenes();
  expect_stop("--depth-scale 1", "beyond the range of 4 m", "--depth-scale");
  expect_stop("--depth-scale 1e6", "mm of the camera", "--depth-scale");
  expect_stop("--max-depth 0.2", "beyond the range of 0.2 m", "--max-depth");

  /* One frame in range is a good recording, be it the last. */
  const uint64_t last = fuse_hash(SAMPLE "--frames 3");
  for (int i = 0; i < 3; i++) write_flat_depth(frame_path("in", i, "depth.png"), 9000);
  cr_expect_eq(fuse_hash(SAMPLE), last);
}

/* The camera moves straight towards a wall. The poses say that it moves by `posed_step_m`. */
static void write_approach(int first_depth, int depth_step, double posed_step_m) {
  make_folder("in"), make_folder("in/depth");
  write_text("in/intrinsics.txt", "80 80 47.5 35.5");
  for (int i = 0; i < 20; i++) {
    write_flat_depth(format("in/depth/%d.png", i), (uint16_t)(first_depth - i * depth_step));
    append("in/poses.txt", "0 0 %g 0 0 0 1\n", posed_step_m * i);
  }
}

Test(diagnoses, a_depth_scale_that_leaves_the_scene_in_range_but_does_not_fit_the_poses) {
  write_approach(3850, 50, 0.01);
  expect_stop("", "at 5000 they agree", "--depth-scale");
  expect_stop("--depth-scale 25000", "at 5000 they agree", "--depth-scale");
  fuse(SAMPLE "-o out.ply --depth-scale 5000");
  fuse(SAMPLE "-o out.ply --no-checks");
}

Test(diagnoses, views_of_a_floor_that_do_not_overlap_say_nothing_of_the_scale) {
  write_wall();
  for (int i = 0; i < 2; i++) write_flat_depth(frame_path("in", i, "depth.png"), 7550);
  write_text(frame_path("in", 1, "pose.txt"), "1 0 0 3  0 1 0 0  0 0 1 0  0 0 0 1");
  fuse(SAMPLE "-o out.ply --depth-scale 5000");
}

Test(diagnoses, a_scene_that_is_mostly_out_of_range_gets_a_warning) {
  uint16_t depth[SAMPLE_PIXELS];
  for (int i = 0; i < SAMPLE_PIXELS; i++) depth[i] = i < SAMPLE_PIXELS / 6 ? 3510 : 6510;
  write_wall();
  write_png(frame_path("in", 0, "depth.png"), SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_LINEAR_Y,
            depth);
  const outcome run = run_fuse(SAMPLE "-o out.ply");
  cr_expect_eq(run.status, 0);
  expect_text(run.err, "most readings are beyond 4 m and are left out; check --depth-scale");
  fuse(SAMPLE "-o out.ply --max-depth 7");
  fuse(SAMPLE "-o out.ply --depth-scale 5000 --max-depth 1"); /* a crop */
}

Test(diagnoses, intrinsics_that_do_not_fit_the_image) {
  static const char *const misfits[] = {"525,525,319.5,239.5", "36,36,23.5,17.5", "0.75,1,0.5,0.5",
                                        "2,2,47.5,35.5", "72,72,0,35.5"};
  write_redwood();
  const uint64_t right = fuse_hash(SAMPLE);
  for (int i = 0; i < 5; i++)
    expect_stop(format("--intrinsics %s", misfits[i]), "is 96 x 72", "--intrinsics fx,fy,cx,cy");
  fuse(SAMPLE "-o out.ply --frames 0 --intrinsics 72,72,20,35.5"); /* a crop */
  fuse(SAMPLE "-o out.ply --intrinsics 36,36,23.5,17.5 --no-checks");

  write_text("in/sensor.json",
             "{\"w\": 100, \"h\": 72, \"fx\": 72, \"fy\": 72, \"cx\": 49.5, \"cy\": 35.5}");
  expect_stop("", "for 100 x 72 from in/sensor.json", "--intrinsics");
  remove_file("in/sensor.json");
  expect_stop("", "PrimeSense default", "--intrinsics");
  cr_expect_eq(fuse_hash(format(SAMPLE "--intrinsics %s", sample_intrinsics())), right);
}

Test(diagnoses, counts_that_differ_where_files_pair_by_position) {
  write_redwood();
  write_poses("in/trajectory.log", REDWOOD_LOG, FRAMES + 1, false);
  expect_stop("", "trajectory.log: holds 5 poses for 4 frames", "--poses");
  fuse(SAMPLE "-o out.ply --track");
  write_poses("poses.txt", TIMED_QUATERNION, FRAMES - 1, false);
  expect_stop("--poses poses.txt", "poses.txt: holds 3 poses for 4 frames", "--track in its place");
  remove_file("in/color/00002.png");
  expect_stop("--track", "color: holds 3 images for 4 frames", "--color");
}

/* Peers give garbage for them in silence. */
Test(diagnoses, poses_in_the_other_direction) {
  write_redwood();
  expect_stop("--invert-poses", "other direction", "leave out --invert-poses");
  write_poses("in/trajectory.log", REDWOOD_LOG, FRAMES, true);
  expect_stop("", "trajectory.log: the poses run in the other direction", "add --invert-poses");
  fuse(SAMPLE "-o out.ply --no-checks");
  fuse(SAMPLE "-o out.ply --invert-poses");
  expect_room();
  remove_file("in/trajectory.log");
  expect_stop("--invert-poses", "no poses were found", "--poses");
}

/* Frames 0 to FRAMES - 1, in units of which a metre has `scale`. */
static void write_poses_as(double scale, bool has_opengl_axes, bool is_inverted) {
  remove_file("in/trajectory.log");
  for (int i = 0; i < FRAMES; i++) {
    double pose[16];
    frame_pose(i, pose);
    for (int k = 0; k < 12; k++) pose[k] *= k % 4 == 3 ? scale : k % 4 && has_opengl_axes ? -1 : 1;
    if (is_inverted) pose_invert(pose);
    append_pose("in/trajectory.log", REDWOOD_LOG, i, pose);
  }
}

Test(diagnoses, poses_in_other_units_or_with_other_axes) {
  write_redwood();
  const uint64_t right = fuse_hash(SAMPLE);
  expect_stop("--opengl-poses", "lack OpenGL's camera axes", "leave out --opengl-poses");
  expect_stop("--pose-scale 1000", "are in metres", "leave out --pose-scale");
  write_poses_as(1, true, false);
  expect_stop("", "trajectory.log: the poses have OpenGL's camera axes:", "; add --opengl-poses");
  cr_expect_eq(fuse_hash(SAMPLE "--opengl-poses"), right);
  write_poses_as(100, false, false);
  expect_stop("", "the poses are in centimetres:", "; give --pose-scale 100\n");
  write_poses_as(1000, false, false);
  expect_stop("", "the poses are in millimetres:", "; give --pose-scale 1000");
  write_poses_as(1000, true, true);
  expect_stop("", "direction and have OpenGL's camera axes and are in millimetres",
              "add --invert-poses and add --opengl-poses and give --pose-scale 1000");
  fuse(SAMPLE "-o out.ply --invert-poses --opengl-poses --pose-scale 1000");
  expect_room();
}

/* From one frame to the next it moves too little to tell, and along a line OpenGL's axes fit too.
 */
Test(diagnoses, a_slow_camera_is_judged_over_wider_gaps) {
  write_approach(1510, 1, -0.001);
  expect_stop("", "differ by 32 mm", "; add --invert-poses\n");
  fuse(SAMPLE "-o out.ply --invert-poses");
}

Test(diagnoses, views_that_fit_both_ways_or_neither_raise_no_alarm) {
  write_wall();
  write_flat_depth(frame_path("in", 1, "depth.png"), 1510);
  write_text(frame_path("in", 1, "pose.txt"), "1 0 0 0.3  0 1 0 0  0 0 1 0.0002  0 0 0 1");
  fuse(SAMPLE "-o out.ply");
  move_file("in", "wall");
  write_sample(12);
  for (int step = 1; step <= 6; step++) fuse(format(SAMPLE "-o out.ply --frames ::%d", step));
}

Test(diagnoses, a_mesh_that_would_be_empty) {
  write_wall();
  expect_stop("--min-views 2", "would be empty", "--min-views");
  expect_stop("--voxel 2", "would be empty", "--voxel");
  write_flat_depth(frame_path("in", 0, "depth.png"), 0);
  expect_stop("--save new.vhg", "would be empty", "--depth-scale");
  write_text(frame_path("in", 0, "pose.txt"), "nan");
  expect_stop("", "finite pose", "--track");
}

Test(diagnoses, a_scene_beyond_the_limits_is_refused_before_any_frame_is_fused) {
  write_seven_scenes();
  write_text(frame_path("in", 1, "color.png"), "this would be named first");
  write_text(frame_path("in", 3, "pose.txt"), "1 0 0 1e9  0 1 0 0  0 0 1 0  0 0 0 1");
  expect_stop("", "frame-000003.pose.txt", "origin");
}
