/* The command line and the summary. */
#include "program.h"
#include "samples.h"

#include <voxhash/core.h>

#include <stdlib.h>
#include <string.h>

PROGRAM_SUITE(usage);

Test(usage, help_and_version_need_no_output) {
  const outcome help = fuse("--help"), version = fuse("--version");
  expect_text(help.out, "Usage: voxhash-fuse [DIR] -o FILE.ply");
  cr_expect_str_eq(version.out, "voxhash-fuse " VH_VERSION "\n");
}

Test(usage, a_bad_value_is_named_with_its_option) {
  static const char *const cases[][2] = {{"--voxel", "0"},
                                         {"--voxel", "nan"},
                                         {"--voxel", "-0.01"},
                                         {"--voxel", "inf"},
                                         {"--voxel", "1e-9"},
                                         {"--voxel", "5mm"},
                                         {"--voxel", "0,01"},
                                         {"--voxel", ""},
                                         {"--max-depth", "0"},
                                         {"--max-depth", "nan"},
                                         {"--max-depth", "inf"},
                                         {"--min-views", "0"},
                                         {"--min-views", "1.5"},
                                         {"--min-views", "65536"},
                                         {"--min-views", "4294967297"},
                                         {"--device", "gpu"},
                                         {"--device", "cuda:"},
                                         {"--device", "cuda:-1"},
                                         {"--output", "mesh.STL"},
                                         {"-o", ""}};
  for (size_t i = 0; i < sizeof cases / sizeof *cases; i++)
    expect_refusal(format("-o out.ply %s '%s'", cases[i][0], cases[i][1]), 2, cases[i][0],
                   format("not \"%s\"", cases[i][1]));
  cr_expect_eq(count_entries("."), 0);
}

Test(usage, a_malformed_command_is_refused) {
  expect_refusal("", 2, "-o FILE.ply", "name the output");
  expect_refusal("-o", 2, "-o", "needs");
  expect_refusal("-o --json", 2, "-o", "needs");
  expect_refusal("-o out.ply --voxels 1", 2, "--voxels", "unknown");
  expect_refusal("one two -o out.ply", 2, "\"two\"", "one folder");
  expect_refusal("'' -o out.ply", 2, "folder", "empty");
}

Test(usage, an_absent_gpu_fails_the_job) {
  expect_refusal("-o out.ply --device cuda:999", 1, "--device cuda:999", "CUDA");
  cr_expect_eq(count_entries("."), 0);
}

Test(usage, options_take_either_form_in_any_order) {
  write_wall();
  const uint64_t expected = fuse_hash(SAMPLE);
  move_file("in", "-in");
  fuse("--output=other.ply --voxel=4e-2 --device=cpu -- -in");
  cr_expect_eq(hash_file("other.ply"), expected);
}

Test(usage, auto_says_why_it_chose_the_cpu) {
  write_wall();
  setenv("CUDA_VISIBLE_DEVICES", "", 1);
  const outcome text = fuse("in -o out.ply"), json = fuse("in -o out.ply --json");
  expect_text(text.out, "Device  CPU");
  expect_text(text.out, "no GPU was used: ");
  expect_text(json.out, "\"why_cpu\": \"");
  cr_expect_eq(json_number(&json, "voxel_size_m"), 0.015);
  cr_expect_eq(json_number(&json, "max_depth_m"), 4);
  cr_expect_eq(json_number(&json, "min_views"), 1);

  const outcome chosen = fuse(SAMPLE "-o out.ply");
  cr_expect_null(strstr(chosen.out, "no GPU"));
}

Test(usage, the_summary_describes_the_file) {
  write_sample(3);
  remove_file(frame_path("in", 1, "color.png"));
  const outcome text = fuse(SAMPLE "-o out.ply"), json = fuse(SAMPLE "-o out.ply --json");
  const ply_mesh mesh = read_ply("out.ply");
  expect_text(text.out, "3 from in, 2 with colour");
  expect_text(text.out, format("%zu vertices and %zu triangles in out.ply", mesh.vertex_count,
                               mesh.triangle_count));
  expect_text(json.out, "\"device\": \"cpu\"");
  cr_expect_eq(json_number(&json, "frames"), 3);
  cr_expect_eq(json_number(&json, "color_frames"), 2);
  cr_expect_eq(json_number(&json, "vertices"), mesh.vertex_count);
  cr_expect_eq(json_number(&json, "triangles"), mesh.triangle_count);
  cr_expect_gt(json_number(&json, "blocks"), 0);
  free(mesh.vertices);
}

Test(usage, json_escapes_any_path) {
  write_wall();
  /* After the accent and the emoji: a stray byte, an overlong form, a surrogate, a cut character.
   */
  const outcome run =
      fuse(SAMPLE "--json -o '\"\\\n\xc3\xa9\xf0\x9f\x99\x82 \xff \xc0\xaf \xed\xa0\x80 \xe2\x82'");
#define BAD "\xef\xbf\xbd"
  expect_text(run.out, "\"output\": \"\\\"\\\\\\n\xc3\xa9\xf0\x9f\x99\x82 " BAD " " BAD BAD
                       " " BAD BAD BAD " " BAD BAD "\",\n");
}
