/* The manual's commands for the programs run, on small recordings under the names that it uses. */
#include "drives.h"
#include "program.h"
#include "recordings.h"
#include "samples.h"

#include <glob.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

PROGRAM_SUITE(manual);

/* Each stands in for a program, and keeps its run short. $REAL is the true voxhash-fuse. */
static const char *const stand_ins[][2] = {
    {"voxhash-fuse", "case \"$*\" in *--load*) ;; *) set -- \"$@\" --frames 0:2 ;; esac\n"
                     "case \"$*\" in *--memory*) set -- \"$@\" --memory 100M ;; esac\n"
                     "exec \"$REAL\" \"$@\" --device cpu"},
    {"voxhash-bench", "exec \"${REAL%fuse}bench\" \"$@\" --list >/dev/null"},
    {"voxhash-info", "\"${REAL%fuse}info\" \"$@\" >/dev/null || [ $? = 1 ] # no GPU will do"},
    {"mpirun", "while [ \"$1\" != voxhash-fuse ]; do shift; done\nexec \"$@\""}};

static void write_images(void) {
  static const uint8_t labels[6][8];
  static const float features[6][8][2];
  write_seven_scenes();
  make_folder("in/label-filt"), make_folder("in/clip"), make_folder("d"), make_folder("rgb");
  for (int i = 0; i < FRAMES; i++) {
    double pose[16];
    frame_pose(i, pose);
    write_png(format("in/label-filt/%d.png", i), 8, 6, PNG_FORMAT_GRAY, labels);
    write_npy(format("in/clip/%d.npy", i), "<f4", "6, 8, 2", features, sizeof features);
    write_view((vh_camera){640, 480, 525, 525, 319.5, 239.5}, pose, 1000, format("d/%d.png", i),
               format("rgb/%d.jpg", i));
  }
  write_poses("poses.txt", ROWS_4X4, FRAMES, false);
  move_file("in", "scene0000_00");
  cr_assert_eq(
      run_command("mkdir -p scans path/to && for name in scans/kitchen scans/walk scans/flat "
                  "scans/office scans/building path/to/recording; do ln -s \"$PWD/scene0000_00\" "
                  "$name; done")
          .status,
      0);
}

static void write_clouds(void) {
  const lidar scanner = {16, 256, 0.02};
  write_kitti(scanner);
  move_file("in", "kitti");
  make_folder("clouds");
  for (int i = 0; i < DRIVE_SCANS; i++) {
    size_t count = 0;
    const float *p = drive_scan(scanner, i, &count);
    char name[32];
    snprintf(name, sizeof name, "clouds/%d.ply", i);
    append(name,
           "ply\nformat ascii 1.0\nelement vertex %zu\nproperty float x\nproperty float y\n"
           "property float z\nend_header\n",
           count);
    for (; count--; p += 4) append(name, "%g %g %g\n", p[0], p[1], p[2]);
  }
  write_drive_poses("odometry.txt", false, false);
}

/* Runs each block of shell that names one of the programs, but for its lines that name none. */
static size_t run_blocks(const char *path) {
  const file_bytes page = read_file(path);
  size_t count = 0;
  for (char *start = page.data, *end; (start = strstr(start, "```sh\n")); start = end + 1) {
    end = strstr(start + 3, "```");
    cr_assert(end, "%s has a block with no end", path);
    write_file("block", start, (size_t)(end - start));
    const outcome run =
        run_command("sed -e ':a' -e '/\\\\$/N; s/\\\\\\n//; ta' block | grep -E "
                    "'voxhash-(fuse|bench|info)' >lines;"
                    "[ -s lines ] || exit 77; REAL=$0 PATH=$PWD/build/bin:$PATH sh -ex lines");
    cr_expect(run.status == 0 || run.status == 77, "%s: %s", path, run.err);
    count += run.status == 0;
  }
  free(page.data);
  return count;
}

static void require_sources(void) {
  if (access(SOURCE_FOLDER "/docs", F_OK) != 0) cr_skip_test("the manual is on another machine");
}

Test(manual, its_commands_run) {
  require_sources();
  write_images(), write_clouds();
  make_folder("build"), make_folder("build/bin");
  for (size_t i = 0; i < sizeof stand_ins / sizeof *stand_ins; i++)
    write_text(format("build/bin/%s", stand_ins[i][0]), format("#!/bin/sh\n%s\n", stand_ins[i][1]));
  cr_assert_eq(run_command("chmod +x build/bin/*").status, 0);
  glob_t pages;
  cr_assert_eq(glob(SOURCE_FOLDER "/docs/*.md", 0, NULL, &pages), 0);
  size_t blocks = run_blocks(SOURCE_FOLDER "/README.md");
  for (size_t i = 0; i < pages.gl_pathc; i++) blocks += run_blocks(pages.gl_pathv[i]);
  globfree(&pages);
  cr_expect_geq(blocks, 10);
}

Test(manual, it_has_every_option) {
  require_sources();
  const outcome run = run_command(
      "for option in $(\"$0\" --help | grep -oE '^ {2,}(-., )?--[a-z-]+' | grep -oE -e '--.*'); do "
      "grep -qE -e \"\\`$option[\\` ]\" '" SOURCE_FOLDER
      "/docs/fuse.md' && printf . || echo $option >&2; done");
  cr_expect_str_empty(run.err);
  cr_expect_gt(strlen(run.out), 30);
}
