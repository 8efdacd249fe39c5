/* Every layout gives the room with no flags, however its files were saved. */
#include "program.h"
#include "recordings.h"
#include "samples.h"

#include <stdlib.h>
#include <string.h>

PROGRAM_SUITE(recordings);

/* Fuses "in" into "out.ply", and returns the mesh's hash. */
static uint64_t expect_frames(const char *layout, int fused, int without_pose, int without_file) {
  const outcome run = fuse(SAMPLE "-o out.ply --json");
  expect_text(run.out, format("\"layout\": \"%s", layout));
  cr_expect_eq(json_number(&run, "frames"), fused);
  cr_expect_eq(json_number(&run, "skipped_without_pose"), without_pose);
  cr_expect_eq(json_number(&run, "skipped_without_file"), without_file);
  cr_expect_eq(json_number(&run, "skipped_frames"), without_pose + without_file);
  return hash_file("out.ply");
}

/* With a byte-order mark, CRLF, blank lines and, unless it is JSON, comments, tabs and commas. */
static void save_untidily(const char *path) {
  const file_bytes clean = read_file(path);
  const bool is_json = strstr(path, ".json");
  write_text(path, is_json ? "\xef\xbb\xbf" : "\xef\xbb\xbf# edited, 1 2 3\r\n\r\n");
  for (char *line = strtok(clean.data, "\n"); line; line = strtok(NULL, "\n")) {
    for (char *at = line; !is_json && *at; at++)
      if (*at == ' ') *at = (at - line) % 2 ? '\t' : ',';
    append(path, "  %s%s\r\n \r\n", line, is_json ? "" : " # note");
  }
  free(clean.data);
}

static void add_strays(const char *folder) {
  static const char *const names[] = {".DS_Store", "._00001.png", "._9.txt", "Thumbs.db",
                                      "._a.log"};
  for (size_t i = 0; i < sizeof names / sizeof *names; i++)
    write_text(format("%s/%s", folder, names[i]), "junk");
}

Test(recordings, seven_scenes) {
  write_seven_scenes();
  expect_frames("7-Scenes", FRAMES, 0, 0);
  expect_room();
  const uint64_t first = fuse_hash(SAMPLE "--frames 0");
  write_text(frame_path("in", 1, "pose.txt"), "-1.#INF -1.#INF -1.#INF -1.#INF\n");
  remove_file(frame_path("in", 2, "pose.txt"));
  remove_file(frame_path("in", 3, "depth.png"));
  cr_expect_eq(expect_frames("7-Scenes", 1, 2, 1), first);
  const outcome run = fuse(SAMPLE "-o out.ply");
  expect_text(run.out, "2 skipped for want of a finite pose, such as in/frame-000001.depth.png");
  expect_text(run.out, "1 skipped for want of a file");
}

Test(recordings, redwood) {
  write_redwood();
  write_poses("in/odometry.log", REDWOOD_LOG, FRAMES, true);
  const uint64_t clean = expect_frames("Redwood", FRAMES, 0, 0);
  expect_room();
  save_untidily("in/trajectory.log"), save_untidily("in/sensor.json");
  move_file("in/depth/00003.png", "in/depth/3.PNG");
  move_file("in/color", "in/Image");
  add_strays("in"), add_strays("in/depth"), add_strays("in/Image");
  cr_expect_eq(expect_frames("Redwood", FRAMES, 0, 0), clean);
}

Test(recordings, other_programs_files_are_not_taken_for_poses_or_a_camera) {
  write_redwood();
  const uint64_t clean = fuse_hash(SAMPLE);
  move_file("in/trajectory.log", "in/odometry.log");
  write_text("in/capture.log", "12:00:01 INFO started\n");
  write_text("in/camera_path.json", "{\"parameters\": []}");
  cr_expect_eq(fuse_hash(SAMPLE), clean);
  remove_file("in/sensor.json");
  expect_refusal(SAMPLE "-o out.ply", 1, "camera_path.json", "--intrinsics");
}

Test(recordings, between_redwood_and_scannet) {
  write_redwood();
  const uint64_t clean = fuse_hash(SAMPLE);
  make_folder("in/intrinsic");
  move_file("in/color", "in/images");
  cr_expect_eq(expect_frames("ScanNet", FRAMES, 0, 0), clean);

  remove_file("in/trajectory.log");
  make_folder("in/poses");
  for (int i = 0; i < FRAMES; i++) {
    double pose[16];
    frame_pose(i, pose);
    append_pose(format("in/poses/%d_pose.txt", i + 1), ROWS_4X4, i, pose);
  }
  cr_expect_eq(expect_frames("ScanNet", FRAMES, 0, 0), clean);
  for (int i = 1; i <= FRAMES; i++)
    move_file(format("in/depth/%05d.png", i), format("in/depth/%d_depth.png", i));
  cr_expect_eq(expect_frames("Redwood", FRAMES, 0, 0), clean);
}

Test(recordings, redwood_without_intrinsics_has_a_primesense) {
  double pose[16];
  make_folder("in"), make_folder("in/depth"), make_folder("in/rgb");
  frame_pose(0, pose);
  write_view((vh_camera){640, 480, 525, 525, 319.5, 239.5}, pose, 1000, "in/depth/0.png",
             "in/rgb/0.jpg");
  append_pose("in/any.log", REDWOOD_LOG, 0, pose);
  cr_expect_eq(fuse_hash(SAMPLE "--intrinsics 525,525,319.5,239.5"),
               expect_frames("Redwood", 1, 0, 0));
  expect_room();
}

Test(recordings, one_without_poses_is_tracked) {
  write_redwood();
  remove_file("in/trajectory.log");
  const outcome run = fuse(SAMPLE "-o out.ply --json");
  cr_expect_eq(json_number(&run, "tracked_frames"), FRAMES);
  const uint64_t tracked = hash_file("out.ply");
  cr_expect_eq(fuse_hash(SAMPLE "--track"), tracked);
}

Test(recordings, a_realsense_tells_its_depth_scale_either_way) {
  write_redwood();
  static const char *const scales[] = {"4000.0", "0.00025"};
  for (int i = 0; i < 2; i++) {
    write_text("in/intrinsic.json",
               format("{\"depth_scale\": %s, \"fx\": 72, \"fy\": 72, \"ppx\": 47.5, \"ppy\": 35.5}",
                      scales[i]));
    const outcome run = fuse(SAMPLE "-o out.ply --json --frames 0");
    cr_expect_eq(json_number(&run, "depth_scale"), 4000);
  }
  write_text("in/intrinsic.json",
             "{\"scale\": \"4000\", \"fx\": 72, \"fy\": 72, \"cx\": 47, \"cy\": 35}");
  expect_refusal(SAMPLE "-o out.ply", 1, "intrinsic.json", "depth scale");
}

Test(recordings, replica) {
  write_replica();
  const uint64_t clean = expect_frames("Replica", FRAMES, 0, 0);
  expect_room();
  save_untidily("in/office0/traj.txt"), save_untidily("in/cam_params.json");
  add_strays("in/office0/results");
  cr_expect_eq(fuse_hash("in/office0 --device cpu --voxel 0.04"), clean);
  cr_expect_eq(fuse_hash("in/office0/results/ --device cpu --voxel 0.04"), clean);

  const outcome within =
      run_command("cd in/office0/results && \"$0\" . --device cpu --voxel 0.04 -o ../out.ply");
  cr_expect(within.status == 0 && hash_file("in/office0/out.ply") == clean);

  /* The later frames keep their poses. */
  const uint64_t rest = fuse_hash(SAMPLE "--frames 1:");
  remove_file("in/office0/results/depth000000.png");
  cr_expect_eq(expect_frames("Replica", FRAMES - 1, 0, 1), rest);

  make_link("office0", "in/office1");
  expect_refusal(SAMPLE "-o out.ply", 1, "2 recordings", "in/office0");
}

Test(recordings, scannet_with_its_two_cameras) {
  write_scannet();
  const uint64_t clean = expect_frames("ScanNet", FRAMES, 0, 0);
  expect_room();
  save_untidily("in/pose/9.txt"), save_untidily("in/intrinsic/intrinsic_color.txt");
  add_strays("in/pose"), add_strays("in/depth");
  make_link("8.png", "in/depth/12.png");
  for (int row = 0; row < 4; row++) append("in/pose/12.txt", "-inf -inf -inf -inf\n");
  cr_expect_eq(expect_frames("ScanNet", FRAMES, 1, 0), clean);

  remove_file("in/intrinsic/intrinsic_depth.txt");
  expect_refusal(SAMPLE "-o out.ply", 1, "intrinsic_depth.txt", "--intrinsics");
}

Test(recordings, scannet_with_colour_that_was_resampled) {
  write_seven_scenes();
  const uint64_t registered = fuse_hash(SAMPLE);
  move_file("in", "plain");
  write_scannet();
  for (int i = 0; i < FRAMES; i++)
    move_file(frame_path("plain", i, "color.png"), format("in/color/%d.png", 8 + i));
  cr_expect_eq(fuse_hash(SAMPLE), registered);
}

Test(recordings, tum_with_poses_between_its_frames) {
  write_tum();
  const uint64_t clean = expect_frames("TUM", FRAMES, 0, 0);
  expect_room();
  cr_expect_eq(fuse_hash(SAMPLE "--intrinsics 520.9,521,325.1,249.7"), clean);

  write_text("nanoseconds.txt", "1311868164363181000 0 0 0 0 0 0 1\n");
  expect_refusal(SAMPLE "-o out.ply --poses nanoseconds.txt", 1, "starts at time", "seconds");

  /* One frame comes long after the last pose, and the images of another are not there. */
  make_link(format("%.6f.png", tum_time(0)), "in/depth/late one.PNG");
  append("in/depth.txt", "%.6f depth/gone.png\n", tum_time(2.5));
  save_untidily("in/depth.txt"), save_untidily("in/rgb.txt"), save_untidily("in/groundtruth.txt");
  append("in/depth.txt", "%.6f \"depth\\late one.png\"\n", tum_time(20));
  cr_expect_eq(expect_frames("TUM", FRAMES, 1, 1), clean);

  /* Now it lies in a gap. */
  append("in/groundtruth.txt", "%.6f 0 0 0 0 0 0 1\n", tum_time(21));
  cr_expect_eq(expect_frames("TUM", FRAMES, 1, 1), clean);
}

Test(recordings, tum_pairs_colour_by_time_or_as_listed) {
  write_tum();
  const uint64_t two = fuse_hash(SAMPLE "--frames :1");
  write_text("in/rgb.txt", format("%.6f rgb/%.6f.jpg\n%.6f rgb/gone.png\n", tum_time(0) + 0.021,
                                  tum_time(0) - 0.01, tum_time(1) + 0.019));
  const outcome run = fuse(SAMPLE "-o out.ply --json --frames :1");
  cr_expect(json_number(&run, "frames") == 1 && json_number(&run, "color_frames") == 0);
  for (int depth_first = 0; depth_first < 2; depth_first++) {
    write_text("in/associate.txt", "");
    for (int i = 0; i < 4; i++) {
      const bool is_depth = i % 2 != depth_first;
      const double time = tum_time(i > 1) - (is_depth ? 0 : 0.01);
      append("in/associate.txt", is_depth ? "%.6f depth/%.6f.png%c" : "%.6f rgb/%.6f.jpg%c", time,
             time, i % 2 ? '\n' : ' ');
    }
    cr_expect_eq(expect_frames("TUM", 2, 0, 0), two);
  }
  append("in/associate.txt", "12 depth/0.tiff\n");
  expect_refusal(SAMPLE "-o out.ply", 1, "associate.txt: line 3", "PNG");
}

Test(recordings, as_many_timed_images_as_frames_still_pair_by_time) {
  write_tum();
  const uint64_t three = fuse_hash(SAMPLE "--frames :2");
  move_file(format("in/rgb/%.6f.jpg", tum_time(3) - 0.01), format("in/rgb/%.6f.jpg", tum_time(-1)));
  cr_expect_eq(fuse_hash(SAMPLE "--frames :2 --color in/rgb"), three);
}

/* Peers give garbage for it in silence. */
Test(recordings, icl_nuim_with_its_negative_fy) {
  write_icl_nuim();
  expect_frames("ICL-NUIM", FRAMES - 1, 1, 0);
  expect_room();

  /* Poses in seconds, where the list counts frames. */
  for (int i = 0; i < FRAMES; i++) {
    double pose[16];
    frame_pose(i, pose);
    append_pose("seconds.txt", TIMED_QUATERNION, i / 30., pose);
  }
  const outcome run = fuse(SAMPLE "-o out.ply --json --poses seconds.txt");
  cr_expect_eq(json_number(&run, "frames"), FRAMES);
}

Test(recordings, the_real_ones_need_no_flags_and_are_caught_when_inverted) {
  static const struct {
    const char *name, *layout;
    int frames;
  } folders[] = {{"tum-desk", "TUM", 9}, {"redwood", "Redwood", 5}, {"replica", "Replica", 3}};
  for (int i = 0; i < 3; i++) {
    make_link(require_data(folders[i].name), "in");
    const outcome run = fuse(SAMPLE "-o out.ply --json");
    expect_text(run.out, format("\"layout\": \"%s", folders[i].layout));
    cr_expect_eq(json_number(&run, "color_frames"), folders[i].frames);
    expect_refusal(SAMPLE "-o out.ply --invert-poses", 1, "other direction", "leave out --invert");
    remove_file("in");
  }
}
