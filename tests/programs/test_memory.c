/* --memory changes where the grid is, and no byte of any output. */
#include "program.h"
#include "samples.h"

#include <stdlib.h>
#include <string.h>

PROGRAM_SUITE(memory);

#define WALK "--rooms 4 --frames 0:499:20 --voxel 0.04 --json "

static void expect_same_files(const char *const *names, size_t count) {
  for (size_t i = 0; i < count; i++)
    cr_expect_eq(hash_file(format("paged.%s", names[i])), hash_file(format("whole.%s", names[i])),
                 "the .%s files differ", names[i]);
}

static outcome fuse_as(const char *stem, const char *arguments) {
  return fuse(format("%s -o %s.ply --save %s.vhg --preview %s.png --slice %s.slice.png", arguments,
                     stem, stem, stem, stem));
}

Test(memory, the_cap_holds_and_no_output_omits_a_block_that_was_paged_out) {
  const outcome whole = fuse_as("whole", WALK "--device cpu");
  const outcome paged = fuse_as("paged", WALK "--device cpu --memory 8M");
  expect_same_files((const char *[]){"ply", "vhg", "png", "slice.png"}, 4);
  cr_expect_eq(json_number(&paged, "blocks"), json_number(&whole, "blocks"));
  cr_expect_eq(json_number(&whole, "blocks_paged_out"), 0);
  cr_expect_gt(json_number(&paged, "blocks_paged_out"), json_number(&paged, "blocks") / 2);
  cr_expect_gt(json_number(&whole, "peak_grid_bytes"), 8192 * json_number(&whole, "blocks"));
  cr_expect_leq(json_number(&paged, "peak_grid_bytes"), 8 << 20);
  cr_expect_gt(json_number(&paged, "peak_grid_bytes"), 7 << 20);
}

Test(memory, the_gpu_gives_the_same_mesh) {
  cr_expect_eq(fuse_hash_on_gpu(WALK "--memory 10M"), fuse_hash(WALK "--device cpu"));
}

Test(memory, a_loaded_grid_is_tracked_on_within_the_cap) {
  write_sample(3);
  fuse(SAMPLE "--save start.vhg");
  fuse_as("whole", SAMPLE "--load start.vhg --track --quiet");
  const outcome paged =
      fuse_as("paged", SAMPLE "--load start.vhg --track --quiet --json --memory 5M");
  expect_same_files((const char *[]){"ply", "vhg"}, 2);
  cr_expect_leq(json_number(&paged, "peak_grid_bytes"), 5 << 20);
}

Test(memory, a_budget_too_small_for_a_frame_names_one_that_will_do) {
  write_sample(1);
  expect_refusal(SAMPLE "-o out.ply --memory 1k", 1, "--memory", "needs");
  expect_refusal(SAMPLE "-o out.ply --memory 0.5MiB", 1, "--memory", "524288");
  const outcome refused = run_fuse(SAMPLE "-o out.ply --memory 512KB");
  const char *named = strstr(refused.err, "needs ");
  cr_assert(named, "%s", refused.err);
  cr_expect_eq(fuse_hash(format(SAMPLE "--memory %lu", strtoul(named + 6, NULL, 10))),
               fuse_hash(SAMPLE));
}

Test(memory, a_size_must_be_a_positive_number_with_a_known_unit) {
  static const char *const bad[] = {"0", "-4M", "M", "48X", "48MM", "nan", "1e30G", "''"};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++)
    expect_refusal(format("-o out.ply --memory %s", bad[i]), 2, "--memory", "48M");
}
