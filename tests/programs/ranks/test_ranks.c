/* voxhash-fuse under Open MPI's mpirun, against the same command run alone. */
#include "drives.h"
#include "program.h"
#include "samples.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>
#include <voxhash/voxhash.h>

/* Shared memory and loopback only; as root, and with more ranks than cores, as CI has it. */
static void confine_mpi(void) {
  static const char *const settings[][2] = {{"OMPI_ALLOW_RUN_AS_ROOT", "1"},
                                            {"OMPI_ALLOW_RUN_AS_ROOT_CONFIRM", "1"},
                                            {"OMPI_MCA_rmaps_base_oversubscribe", "1"},
                                            {"OMPI_MCA_plm", "isolated"},
                                            {"OMPI_MCA_oob_tcp_if_include", "lo"},
                                            {"OMPI_MCA_pml", "ob1"},
                                            {"OMPI_MCA_btl", "self,vader"},
                                            {"OMPI_MCA_osc", "sm"},
                                            {"OMPI_MCA_btl_vader_single_copy_mechanism", "none"},
                                            {"OMPI_MCA_mpi_yield_when_idle", "1"},
                                            {"OMPI_MCA_odls_base_sigkill_timeout", "0"},
                                            {"OMPI_MCA_orte_execute_quiet", "1"},
                                            {"OMPI_MCA_hwloc_base_binding_policy", "none"},
                                            {"MPIEXEC_TIMEOUT", "120"}};
  for (size_t i = 0; i < sizeof settings / sizeof *settings; i++)
    setenv(settings[i][0], settings[i][1], 1);
  enter_scratch();
  /* Two launchers that make their common session folder at the same moment can trip each other. */
  make_folder("session");
  setenv("OMPI_MCA_orte_tmpdir_base", realpath("session", (char[4096]){0}), 1);
  write_text("leaks.txt", "leak:libpmix\n"); /* a thread of the launcher's library leaks */
  setenv("LSAN_OPTIONS", "suppressions=leaks.txt:print_suppressions=0", 1);
  make_folder("out");
}

TestSuite(ranks, .init = confine_mpi, .fini = leave_scratch);

static outcome run_ranks(int count, const char *arguments) {
  return run_command(format("mpirun -n %d \"$0\" %s", count, arguments));
}

/* OUT in the arguments is a folder for outputs, each of which must have a lone process's bytes. */
static outcome expect_same_outputs(int count, const char *arguments) {
  const outcome alone = run_command(
      format("rm -rf alone out; mkdir alone out; OUT=alone; \"$0\" --json %s", arguments));
  const outcome run =
      run_command(format("OUT=out; mpirun -n %d \"$0\" --json %s", count, arguments));
  cr_assert(alone.status == 0 && run.status == 0, "%s: %s%s", arguments, alone.err, run.err);
  const outcome compared = run_command("diff -r alone out");
  cr_expect(compared.status == 0 && count_entries("out"), "%d ranks: %s", count, compared.out);
  static const char *const counts[] = {"frames", "color_frames", "blocks", "vertices", "triangles"};
  for (size_t i = 0; i < sizeof counts / sizeof *counts; i++)
    cr_expect_eq(json_number(&run, counts[i]), json_number(&alone, counts[i]), "%s", counts[i]);
  cr_expect_eq(json_number(&run, "ranks"), count);
  cr_expect_eq(json_number(&run, "bytes_exchanged") > 0, count > 1);
  return run;
}

static void expect_one_message(outcome run, int status, const char *culprit, const char *cause) {
  cr_expect_eq(run.status, status, "exit %d: %s", run.status, run.err);
  cr_expect_str_empty(run.out);
  const char *line_end = strchr(run.err, '\n');
  cr_expect(line_end && !line_end[1], "not one line: %s", run.err);
  expect_text(run.err, culprit);
  expect_text(run.err, cause);
}

#define ALL_OUTPUTS "-o $OUT/mesh.ply --save $OUT/grid.vhg --trajectory $OUT/path.txt"

Test(ranks, one_two_and_three_write_the_bytes_of_one_process) {
  write_sample(11);
  remove_file(frame_path("in", 9, "color.png"));
  for (int count = 1; count <= 3; count++) {
    const outcome run =
        expect_same_outputs(count, "in --device cpu --voxel 0.02 --min-views 2 " ALL_OUTPUTS);
    cr_expect_str_empty(run.err);
    cr_expect_leq(json_number(&run, "largest_region_blocks"),
                  1.25 * json_number(&run, "blocks") / count);
  }
}

Test(ranks, a_slice_has_the_bytes_of_one_process) {
  write_sample(6);
  expect_same_outputs(
      3, SAMPLE "--slice $OUT/map.png --slice-range 0.43 --slice-at z=0.4:0.9 -o $OUT/mesh.ply");
  expect_one_message(run_ranks(2, SAMPLE "--slice out/far.png --slice-at x=99"), 1, "far.png",
                     "nothing was fused");
}

Test(ranks, so_do_the_other_formats) {
  write_sample(6);
  expect_same_outputs(3, SAMPLE "-o $OUT/mesh.obj");
  expect_same_outputs(3, SAMPLE "-o $OUT/mesh.glb");
  expect_same_outputs(2, SAMPLE "-o $OUT/cloud.ply --points");
}

Test(ranks, so_does_a_lidars_drive) {
  write_kitti((lidar){16, 256, 0.02});
  expect_same_outputs(3, "in --device cpu --voxel 0.4 " ALL_OUTPUTS);
}

Test(ranks, a_rank_may_have_no_frame_and_no_block) {
  write_wall();
  expect_same_outputs(3, "in --device cpu --voxel 0.3 " ALL_OUTPUTS);
}

Test(ranks, a_walk_leaves_most_blocks_where_they_were_fused) {
  const outcome run = expect_same_outputs(
      3, "--rooms 3 --frames 0:399:20 --device cpu --voxel 0.04 -o $OUT/mesh.ply");
  cr_expect_lt(json_number(&run, "grid_bytes_exchanged"), 0.3 * 8192 * json_number(&run, "blocks"));
}

Test(ranks, each_keeps_within_the_memory_budget) {
  const outcome run =
      expect_same_outputs(2, "--rooms 3 --frames 0:399:20 --device cpu --voxel 0.04 "
                             "--memory 8M -o $OUT/mesh.ply --save $OUT/grid.vhg");
  cr_expect_leq(json_number(&run, "peak_grid_bytes"), 8 << 20);
  cr_expect_gt(json_number(&run, "blocks_paged_out"), 0);
}

/* Open MPI gives its ranks a pipe for standard error, whatever its own is. */
Test(ranks, the_progress_bar_counts_all_frames_on_the_launchers_terminal) {
  write_sample(7);
  const int terminal = posix_openpt(O_RDWR | O_NOCTTY | O_NONBLOCK);
  cr_assert(terminal >= 0 && grantpt(terminal) == 0 && unlockpt(terminal) == 0);
  cr_assert_eq(run_ranks(2, format(SAMPLE "-o out.ply 2> %s", ptsname(terminal))).status, 0);
  char shown[4096] = "";
  cr_assert_gt(read(terminal, shown, sizeof shown - 1), 0);
  expect_text(shown, "] 7/7");
  close(terminal);
}

Test(ranks, the_mesh_can_go_to_standard_output) {
  write_sample(4);
  cr_expect_eq(run_ranks(2, SAMPLE "-o /dev/stdout > piped.ply").status, 0);
  cr_expect_eq(hash_file("piped.ply"), fuse_hash(SAMPLE));
}

static uint8_t *read_preview(const char *path, png_image *png) {
  *png = (png_image){.version = PNG_IMAGE_VERSION};
  cr_assert(png_image_begin_read_from_file(png, path));
  uint8_t *pixels = malloc(PNG_IMAGE_SIZE(*png));
  cr_assert(pixels && png_image_finish_read(png, NULL, pixels, 0, NULL));
  return pixels;
}

Test(ranks, a_loaded_grid_gives_the_same_preview_but_for_a_few_pixels) {
  write_sample(8);
  fuse(SAMPLE "--save grid.vhg");
  fuse("--device cpu --load grid.vhg --preview alone.png");
  cr_assert_eq(run_ranks(3, "--device cpu --load grid.vhg --preview ranks.png").status, 0);
  png_image png;
  uint8_t *alone = read_preview("alone.png", &png), *ranks = read_preview("ranks.png", &png);
  size_t shown = 0, different = 0;
  for (size_t i = 0; i < PNG_IMAGE_SIZE(png); i++)
    shown += alone[i] != 255, different += alone[i] != ranks[i];
  cr_expect(shown > 100000 && different < shown / 500, "%zu of %zu differ", different, shown);
  free(alone), free(ranks);
}

/* Repeats the grid's samples until its fullest voxels have just under 65,535, or have been halved.
 */
static uint64_t multiply_samples(const char *path, int doublings) {
  vh_context *context = NULL;
  vh_grid *grid = NULL, *sum = NULL;
  const vh_context_options cpu = {sizeof cpu, VH_DEVICE_CPU, .threads = 1};
  cr_assert(!vh_context_create(&cpu, &context) && !vh_grid_load(context, path, NULL, &grid) &&
            !vh_grid_load(context, path, NULL, &sum));
  for (int i = 0; i < doublings; i++)
    cr_assert(!vh_grid_merge(sum, sum, NULL) &&
              (i >= doublings - 2 || !vh_grid_merge(sum, grid, NULL)));
  vh_grid_stats stats = {sizeof stats};
  cr_assert(!vh_grid_get_stats(sum, &stats) && !vh_grid_save(sum, path));
  vh_grid_destroy(grid), vh_grid_destroy(sum), vh_context_destroy(context);
  return stats.halvings;
}

Test(ranks, voxels_that_pass_65535_samples_still_get_the_bytes_of_one_process) {
  write_sample(1);
  fuse(SAMPLE "--save full.vhg");
  move_file("in", "first");
  write_sample(12);
  cr_assert_eq(multiply_samples("full.vhg", 15), 0); /* 65,532 samples */
  const outcome run = expect_same_outputs(3, SAMPLE "--load full.vhg " ALL_OUTPUTS);
  expect_text(run.err, "65,535");
  move_file("out/grid.vhg", "halved.vhg");
  cr_expect_gt(multiply_samples("halved.vhg", 0), 100);
  const outcome idle =
      expect_same_outputs(2, "--device cpu --load halved.vhg --save $OUT/grid.vhg");
  cr_expect_str_empty(idle.err);
}

Test(ranks, a_damaged_image_ends_the_job_with_its_ranks_message) {
  write_sample(60);
  write_text(frame_path("in", 43, "color.png"), "not an image");
  write_text("out/mesh.ply", "older");
  const outcome run = run_ranks(3, SAMPLE "-o out/mesh.ply --save out/grid.vhg");
  expect_one_message(run, 1, "frame-000043.color.png", "(rank 2, on ");
  cr_expect(count_entries("out") == 1 && file_size("out/mesh.ply") == 5);
}

Test(ranks, a_full_disk_leaves_no_part_of_a_file) {
  write_sample(4);
  expect_one_message(run_ranks(3, SAMPLE "-o /dev/full"), 1, "/dev/full", "No space");
  /* The limit, in blocks of 512 bytes, leaves room for MPI's own shared memory. */
  expect_one_message(run_command("mpirun -n 2 sh -c 'ulimit -f 10000; exec \"$0\" in --device cpu "
                                 "--voxel 0.015 --save out/grid.vhg' \"$0\""),
                     1, "out/grid.vhg", "too large");
  cr_expect_eq(count_entries("out"), 0);
}

Test(ranks, labels_are_those_of_one_process) {
  write_sample(4);
  make_folder("in/label");
  for (int frame = 0; frame < 4; frame++) {
    uint8_t labels[12];
    for (int i = 0; i < 12; i++) labels[i] = (uint8_t)((i + frame / 3) % 5);
    write_png(format("in/label/%d.png", frame), 4, 3, PNG_FORMAT_GRAY, labels);
  }
  expect_same_outputs(2, SAMPLE "--labels label --classes 5 -o $OUT/mesh.glb --save $OUT/grid.vhg");
}

Test(ranks, what_ranks_cannot_do_together_is_refused) {
  write_sample(2);
  expect_one_message(run_ranks(2, SAMPLE "--track -o out/mesh.ply"), 2, "--track", "order");
  expect_one_message(run_ranks(2, SAMPLE "--carve -o out/mesh.ply"), 2, "--carve", "order");
  expect_one_message(
      run_command("mpirun -n 1 \"$0\" in -o out/a.ply : -n 1 \"$0\" in -o out/b.ply"), 2,
      "other arguments", "VOXHASH_MPI=0");
  for (int i = 0; i < 2; i++) remove_file(frame_path("in", i, "pose.txt"));
  expect_one_message(run_ranks(2, SAMPLE "-o out/mesh.ply"), 1, "no poses", "order");
  cr_expect_eq(count_entries("out"), 0);
}

Test(ranks, a_loaded_grid_that_depends_on_frame_order_is_refused) {
  vh_context *context = NULL;
  vh_grid *grid = NULL;
  const vh_context_options cpu = {sizeof cpu, VH_DEVICE_CPU, .threads = 1};
  const vh_grid_options capped = {sizeof capped, .max_weight = 8};
  cr_assert(!vh_context_create(&cpu, &context) && !vh_grid_create(context, 0.04, &capped, &grid) &&
            !vh_grid_save(grid, "capped.vhg"));
  vh_grid_destroy(grid), vh_context_destroy(context);
  write_sample(2);
  expect_one_message(run_ranks(2, SAMPLE "--load capped.vhg -o out/mesh.ply"), 1, "capped.vhg",
                     "order");
}

/* A copy of the program has no MPI module beside it. */
Test(ranks, without_mpi_a_launcher_is_refused_but_a_lone_process_works) {
  write_sample(2);
  cr_assert_eq(run_command("mkdir -p far/bin && cp \"$0\" far/bin/copy").status, 0);
  expect_one_message(run_command("mpirun -n 3 far/bin/copy " SAMPLE "-o out/mesh.ply"), 1,
                     "MPI cannot be loaded", "VOXHASH_MPI=0");
  cr_expect_eq(count_entries("out"), 0);
  const outcome own =
      run_command("VOXHASH_MPI=0 PMI_RANK=1 PMI_SIZE=2 far/bin/copy " SAMPLE "-o out/mesh.ply");
  cr_expect_eq(own.status, 0, "%s", own.err);
  cr_expect_eq(hash_file("out/mesh.ply"), fuse_hash(SAMPLE));
}

/* A frame of rank 1 comes through a pipe, so its signal comes after its start and before its end.
 */
Test(ranks, an_interrupt_of_one_rank_writes_what_all_have_fused) {
  enum { FRAMES = 60 };
  write_sample(FRAMES);
  move_file(frame_path("in", 33, "depth.png"), "held.png");
  cr_assert_eq(mkfifo("pipe", 0600), 0);
  make_link("../pipe", frame_path("in", 33, "depth.png"));
  const outcome run =
      run_command("mpirun -n 2 sh -c 'echo $$ > pid$OMPI_COMM_WORLD_RANK; exec \"$0\" " SAMPLE
                  "-o cut.ply --trajectory cut.txt' \"$0\" & { kill -USR1 $(cat pid1); cat "
                  "held.png; } > pipe; wait $!");
  cr_expect_eq(run.status, 128 + SIGUSR1, "exit %d: %s", run.status, run.err);

  move_file("held.png", frame_path("in", 33, "depth.png"));
  const file_bytes lines = read_file("cut.txt");
  int fused = 0;
  const char *line = lines.data;
  for (int frame = 0; frame < FRAMES; frame++) {
    if (*line && strtol(line, NULL, 10) == frame)
      fused++, line = strchr(line, '\n') + 1;
    else
      move_frame(frame, format("in/unused-%d", frame));
  }
  free(lines.data);
  expect_text(run.err, format("interrupted after %d of %d frames", fused, FRAMES));
  cr_expect_eq(fuse_hash(SAMPLE), hash_file("cut.ply"));
}

Test(ranks, two_that_share_a_gpu_or_mix_devices_write_the_same_bytes) {
  write_sample(11);
  const uint64_t hash = fuse_hash_on_gpu("in --voxel 0.02");
  expect_text(expect_same_outputs(2, "in --voxel 0.02 " ALL_OUTPUTS).out, "cuda:0");
  const outcome mixed = run_command("job='in --voxel 0.02 -o mixed.ply'; mpirun -n 1 \"$0\" $job "
                                    "--device cpu : -n 2 \"$0\" $job --device cuda");
  cr_assert_eq(mixed.status, 0, "%s", mixed.err);
  cr_expect_eq(hash_file("mixed.ply"), hash);
}
