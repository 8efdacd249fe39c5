/* The progress bar, --quiet, and memory over a long recording. */
#include "program.h"
#include "recordings.h"
#include "samples.h"

#include <fcntl.h>
#include <stdlib.h>
#include <string.h>
#include <sys/resource.h>
#include <unistd.h>

PROGRAM_SUITE(manners);

/* What a run writes to standard error if that is a terminal. */
static const char *on_terminal(const char *arguments) {
  static char shown[4096];
  const int master = posix_openpt(O_RDWR | O_NOCTTY);
  if (master < 0 || grantpt(master) != 0 || unlockpt(master) != 0) cr_skip_test("no terminal");
  fuse(format("%s 2>%s", arguments, ptsname(master)));
  size_t length = 0;
  for (ssize_t added; (added = read(master, shown + length, sizeof shown - 1 - length)) > 0;)
    length += (size_t)added;
  shown[length] = 0;
  close(master);
  return shown;
}

Test(manners, a_bar_shows_on_a_terminal_and_is_cleared) {
  write_seven_scenes();
  const char *shown = on_terminal(SAMPLE "-o out.ply");
  expect_text(shown, "] 1/4, ");
  expect_text(shown, "=] 4/4, ");
  expect_text(shown, " frames/s, 0:00 left");
  cr_expect(!strchr(shown, '\n') && strcmp(shown + strlen(shown) - 2, " \r") == 0, "%s", shown);
  cr_expect_str_empty(on_terminal(SAMPLE "-o out.ply --quiet"));
  cr_expect_null(strchr(fuse(SAMPLE "-o out.ply 2>&1").out, '\r'));
}

Test(manners, quiet_leaves_errors_and_json) {
  write_seven_scenes();
  write_flat_depth(frame_path("in", 2, "depth.png"), 0);
  expect_text(run_fuse(SAMPLE "-o out.ply --track").err, "warning");
  const outcome quiet = fuse(SAMPLE "-o out.ply --track -q");
  const outcome json = fuse(SAMPLE "-o out.ply --track --quiet --json");
  cr_expect_str_empty(quiet.out);
  cr_expect_eq(json_number(&json, "lost_frames"), 1);
  expect_refusal("absent -o out.ply --quiet", 1, "absent", "No such file");
}

/* The most that any run so far has held. */
static long peak_kilobytes(void) {
  struct rusage usage;
  getrusage(RUSAGE_CHILDREN, &usage);
  return usage.ru_maxrss;
}

/* Holding the further frames would take 370 MB. */
Test(manners, memory_does_not_grow_with_the_frames) {
  static uint16_t depth[640 * 480];
  for (int i = 0; i < 640 * 120; i++) depth[i] = 1000;
  make_folder("in"), make_folder("in/depth");
  write_png("in/first.png", 640, 480, PNG_FORMAT_LINEAR_Y, depth);
  for (int i = 0; i < 900; i++) {
    make_link("../first.png", format("in/depth/%d.png", i));
    append("in/poses.txt", "0 0 0 0 0 0 1\n");
  }
  fuse(SAMPLE "-o out.ply --no-checks --frames :299");
  const long few = peak_kilobytes();
  fuse(SAMPLE "-o out.ply --no-checks");
  cr_expect_lt(peak_kilobytes() - few, 200000);
}
