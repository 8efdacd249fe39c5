/* --slice: the picture, read back as a planner would, through the file that places it. */
#include "program.h"
#include "samples.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

PROGRAM_SUITE(slice);

#define VOXEL_M 0.04

typedef struct map {
  png_image png;
  uint16_t *values;
  file_bytes placement;
} map;

/* The number of a key, or the n-th of its array. */
static double number_of(const map *m, const char *key, int n) {
  const char *at = strstr(m->placement.data, format("\"%s\":", key));
  cr_assert(at, "no %s in %s", key, m->placement.data);
  for (; n >= 0; n--) at += strcspn(at, ":,") + 1;
  return strtod(at + strspn(at, " ["), NULL);
}

static map slice_of(const char *arguments) {
  const outcome run = fuse(format(SAMPLE "--slice map.png %s", arguments));
  expect_text(run.out, "map.png, placed by map.png.json\n        unknown space looks open");
  map m = {.png.version = PNG_IMAGE_VERSION, .placement = read_file("map.png.json")};
  cr_assert(png_image_begin_read_from_file(&m.png, "map.png"));
  cr_assert(m.png.format == PNG_FORMAT_LINEAR_Y);
  m.values = calloc((size_t)m.png.width * m.png.height, sizeof *m.values);
  cr_assert(png_image_finish_read(&m.png, NULL, m.values, 0, NULL));
  cr_assert(m.png.width == number_of(&m, "width", 0) && m.png.height == number_of(&m, "height", 0));
  return m;
}

static void map_free(map *m) { free(m->values), free(m->placement.data); }

static void expect_distance(const map *m, const double point[3], double wanted_m) {
  double u = 0, v = 0;
  for (int a = 0; a < 3; a++) {
    const double offset = (point[a] - number_of(m, "origin_m", a)) / (VOXEL_M * VOXEL_M);
    u += offset * number_of(m, "column_step_m", a), v += offset * number_of(m, "row_step_m", a);
  }
  cr_assert(u >= 0 && v >= 0 && u <= m->png.width - 1 && v <= m->png.height - 1);
  const double value = m->values[lround(v) * m->png.width + lround(u)];
  const double got_m = (value - number_of(m, "zero_value", 0)) * number_of(m, "m_per_value", 0);
  cr_assert(fabs(got_m - wanted_m) < VOXEL_M, "(%g, %g, %g) is at %g m, not %g", point[0], point[1],
            point[2], got_m, wanted_m);
}

/* The wall is at z = 2.51, around (3, -2). A second one, to its side, makes no picture symmetric.
 */
static void write_walls(void) {
  write_wall();
  write_text(frame_path("in", 0, "pose.txt"), "1 0 0 3\n0 1 0 -2\n0 0 1 1\n0 0 0 1\n");
  write_flat_depth(frame_path("in", 1, "depth.png"), 1000);
  write_text(frame_path("in", 1, "pose.txt"), "1 0 0 7\n0 1 0 -1\n0 0 1 1\n0 0 0 1\n");
}

Test(slice, each_plane_is_where_its_file_says) {
  write_walls();
  const char *const upright[] = {"--slice-at x=3.1", "--slice-at Y=-2", ""};
  for (int i = 0; i < 3; i++) {
    map m = slice_of(format("--slice-range 1 %s", upright[i]));
    const double y = i == 2 ? -1.5 : -2; /* midway between the cameras */
    expect_distance(&m, (double[]){3.1, y, 1.9}, 0.61);
    expect_distance(&m, (double[]){3.1, y, 2.62}, -0.11);
    expect_distance(&m, (double[]){3.1, y, 3.14}, 0.63);
    expect_distance(&m, (double[]){3.1, y, 1.42}, 1);
    if (i == 2) expect_text(m.placement.data, "\"axis\": \"y\",\n  \"from_m\": -1.5,");
    map_free(&m);
  }
  map m = slice_of("--slice-at z=1.7");
  cr_assert(number_of(&m, "range_m", 0) == 2 && number_of(&m, "row_step_m", 1) == -VOXEL_M);
  expect_distance(&m, (double[]){3, -2, 1.7}, 0.81);
  expect_distance(&m, (double[]){7, -1, 1.7}, 0.3);
  map_free(&m);
}

Test(slice, a_span_has_the_least_distance_and_a_saved_grid_the_same_picture) {
  write_walls();
  map m = slice_of("--slice-at z=-1e9:2.2 --slice-range 0.5 --save walls.vhg");
  expect_distance(&m, (double[]){3, -2, 0}, 0.31);
  expect_distance(&m, (double[]){7, -1, 0}, -0.12);
  map_free(&m);
  fuse("--load walls.vhg --device cpu --slice again.png --slice-at z=-1e9:2.2 --slice-range 0.5");
  cr_assert(hash_file("again.png") == hash_file("map.png"));
}

Test(slice, mistakes_are_refused_by_name_and_leave_no_file) {
  write_walls();
  const char *const planes[] = {"z", "z=", "w=1", "z=1:", "z=2:1", "z=nan", "z=1m", "1", "''"};
  for (size_t i = 0; i < sizeof planes / sizeof *planes; i++)
    expect_refusal(format(SAMPLE "--slice a.png --slice-at %s", planes[i]), 2, "--slice-at",
                   "z=0.5");
  expect_refusal(SAMPLE "--slice a.pgm", 2, "--slice", ".png");
  expect_refusal(SAMPLE "-o a.ply --slice-range 1", 2, "--slice-range", "need --slice");
  expect_refusal(SAMPLE "--slice a.png --save a.png.json", 2, "a.png.json", "two options");
  expect_refusal("--load a.vhg --slice a.png", 2, "--slice", "--slice-at");
  expect_refusal(SAMPLE "--slice a.png --slice-range 10", 1, "--slice-range", "0.04 to 9.6");
  expect_refusal(SAMPLE "--slice a.png --slice-at z=1e300", 1, "a.png", "nothing was fused within");
  write_text(frame_path("in", 1, "pose.txt"), "1 0 0 900\n0 1 0 -1\n0 0 1 1\n0 0 0 1\n");
  expect_refusal(SAMPLE "--slice a.png", 1, "a.png", "larger --voxel");
  cr_assert(count_entries(".") == 1);
}
