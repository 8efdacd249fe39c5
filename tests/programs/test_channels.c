/* --labels, --features, --carve, --decay and --occupancy. */
#include "program.h"
#include "samples.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

PROGRAM_SUITE(channels);

enum { COLUMNS = 8, ROWS = 6, PIXELS = COLUMNS * ROWS, SIZE = 3, LEFT = 7, RIGHT = 200 };

static const void *elements_of(file_bytes npy, const char *dictionary) {
  cr_assert(!memcmp(npy.data, "\x93NUMPY\1\0\x76\0", 10) && npy.data[127] == '\n');
  expect_text(npy.data + 10, dictionary);
  return npy.data + 128;
}

static void add_wall(int number, uint16_t depth_mm) {
  write_flat_depth(frame_path("in", number, "depth.png"), depth_mm);
  write_text(frame_path("in", number, "pose.txt"), IDENTITY_POSE);
}

/* Two frames of the wall. The second has a label and a vector on each side of x = 0. */
static void write_labelled_wall(void) {
  uint8_t labels[PIXELS];
  float vectors[PIXELS][SIZE];
  for (int i = 0; i < PIXELS; i++) {
    const bool is_left = i % COLUMNS < COLUMNS / 2;
    labels[i] = is_left ? LEFT : RIGHT;
    vectors[i][0] = is_left ? -0.5f : 0.25f, vectors[i][1] = 0, vectors[i][2] = 1;
  }
  write_wall(), add_wall(1, 1510);
  write_text("in/camera-intrinsics.txt", "80 0 47.5\n0 60 35.5\n0 0 1\n");
  make_folder("in/label"), make_folder("clip");
  write_png("in/label/1.png", COLUMNS, ROWS, PNG_FORMAT_GRAY, labels);
  write_npy("clip/1.npy", "<f4", "6, 8, 3", vectors, sizeof vectors);
}

#define BOTH SAMPLE "--labels label --classes 201 --features clip "

/* Checks the wall's labels, and those in `beside` if it is not NULL. */
static size_t check_labelled_ply(const char *path, const float *features, const int32_t *beside) {
  const file_bytes ply = read_file(path);
  expect_text(ply.data, "property float nz\nproperty int label\nelement face");
  const size_t count = strtoul(strstr(ply.data, "element vertex") + 15, NULL, 10);
  const char *record = strstr(ply.data, "end_header\n") + 11;
  cr_assert(count > 500);
  for (size_t i = 0; i < count; i++, record += 28) {
    float x;
    int32_t label;
    memcpy(&x, record, 4), memcpy(&label, record + 24, 4);
    cr_assert(!beside || beside[i] == label);
    if (fabsf(x) < 0.1f) continue;
    cr_assert(label == (x < 0 ? LEFT : RIGHT), "vertex %zu at x = %g has %d", i, x, label);
    cr_assert(!features || fabsf(features[SIZE * i] - (x < 0 ? -0.5f : 0.25f)) < 1e-4f);
  }
  free(ply.data);
  return count;
}

Test(channels, go_from_folders_to_the_mesh_and_through_a_saved_grid) {
  write_labelled_wall();
  expect_text(fuse(BOTH "-o wall.ply --save wall.vhg").out, "features in wall.ply.features.npy");
  fuse("--load wall.vhg --device cpu -o wall.obj");
  const size_t count = check_labelled_ply("wall.ply", NULL, NULL);
  const file_bytes features = read_file("wall.ply.features.npy");
  const file_bytes labels = read_file("wall.obj.labels.npy");
  cr_assert(features.size == 128 + count * SIZE * 4 && labels.size == 128 + count * 4);
  check_labelled_ply(
      "wall.ply",
      elements_of(features, format("'<f4', 'fortran_order': False, 'shape': (%zu, 3)", count)),
      elements_of(labels, format("'<i4', 'fortran_order': False, 'shape': (%zu,)", count)));
  cr_assert(hash_file("wall.obj.features.npy") == hash_file("wall.ply.features.npy"));
  free(features.data), free(labels.data);

  /* Labels are added to a grid that had none, from a file of another kind, and then go on. */
  int64_t wide[2] = {LEFT, RIGHT};
  make_folder("wide"), write_npy("wide/0.npy", "<i8", "1, 2", wide, sizeof wide);
  fuse(SAMPLE "--save plain.vhg");
  fuse(SAMPLE "--load plain.vhg --labels wide --classes 300 --cell 2 --save more.vhg");
  fuse(SAMPLE "--load more.vhg --labels label -o more.ply");
  check_labelled_ply("more.ply", NULL, NULL);
  expect_refusal(SAMPLE "--load more.vhg --labels wide --classes 9 -o x.ply", 1, "more.vhg",
                 "--classes");
  expect_refusal(SAMPLE "--load more.vhg --features clip -o x.ply", 1, "more.vhg", "--features");
}

Test(channels, are_the_same_on_a_gpu_and_under_a_budget) {
  write_labelled_wall();
  const char *common = "in --voxel 0.04 --labels label --classes 201 --features clip --cell 2";
  const uint64_t hash = fuse_hash(format("%s --device cpu", common));
  cr_assert(fuse_hash(format("%s --device cpu --memory 16M", common)) == hash);
  cr_assert(fuse_hash_on_gpu(common) == hash);
}

Test(channels, that_cannot_be_meant_are_refused_with_their_cause) {
  static float values[64 * PIXELS] = {3};
  write_labelled_wall();
  expect_refusal(SAMPLE "--labels label -o x.ply", 2, "--labels", "--classes");
  expect_refusal(SAMPLE "--features clip --cell 3 -o x.ply", 2, "--cell", "1, 2 or 4");
  expect_refusal(SAMPLE "--features in/label -o x.ply", 1, "in/label", "*.npy");
  const struct {
    const char *type, *shape, *cause;
    size_t bytes;
  } bad[] = {{"<f4", "6, 8, 3", "--feature-range", 576},
             {"<f4", "6, 8, 3", "cut", 572},
             {"<f4", "64, 6, 8", "height x width", 12288},
             {"<f4", "3, 6, 8", "height x width", 576},
             {"<f4", "8, 6, 3", "height x width", 576},
             {"<f8", "6, 8", "type", 384},
             {"<i4", "6, 8", "float16", 192},
             {"<f4", "1, 6, 8, 3", "dimensions", 576}};
  for (size_t i = 0; i < sizeof bad / sizeof *bad; i++) {
    write_npy("clip/1.npy", bad[i].type, bad[i].shape, values, bad[i].bytes);
    expect_refusal(BOTH "-o x.ply", 1, "clip/1.npy", bad[i].cause);
  }
  write_npy("clip/0.npy", "<f4", "6, 8, 2", values, 384);
  write_npy("clip/1.npy", "<f4", "6, 8, 3", values, 576);
  expect_refusal(BOTH "--feature-range 4 -o x.ply", 1, "clip/1.npy", "takes 2");
  expect_text(run_fuse(SAMPLE "--labels label --classes 7 -o x.ply").err, "no vertex has a label");
  write_png("in/label/1.png", COLUMNS, ROWS, PNG_FORMAT_RGB, values);
  expect_refusal(SAMPLE "--labels label --classes 9 -o x.ply", 1, "1.png", "palette");
}

Test(channels, of_a_lidar_come_from_label_files) {
  enum { SIDE = 60, POINTS = SIDE * SIDE };
  static float points[POINTS][4];
  static uint32_t labels[POINTS];
  for (int i = 0; i < POINTS; i++) {
    const int column = i % SIDE, row = i / SIDE;
    points[i][0] = 0.02f * (float)column - 0.59f, points[i][1] = 0.02f * (float)row,
    points[i][2] = 5.01f;
    labels[i] = (points[i][0] < 0 ? LEFT : RIGHT) | 9 << 16;
  }
  make_folder("drive"), make_folder("drive/velodyne"), make_folder("drive/labels");
  write_file("drive/velodyne/000000.bin", points, sizeof points);
  write_file("drive/labels/000000.label", labels, sizeof labels);
  const char *arguments =
      "drive --device cpu --voxel 0.04 --labels labels --classes 260 -o out.ply";
  fuse(arguments);
  check_labelled_ply("out.ply", NULL, NULL);
  write_file("drive/labels/000000.label", labels, sizeof labels - 4);
  expect_refusal(arguments, 1, "000000.label", "3600 points");
}

/* ---- Scenes that move ---- */

static size_t vertices_nearer_than(const char *arguments, double z_m) {
  fuse(format(SAMPLE "-o out.ply %s", arguments));
  const ply_mesh mesh = read_ply("out.ply");
  size_t count = 0;
  for (size_t i = 0; i < mesh.vertex_count; i++) count += mesh.vertices[i].position[2] < z_m;
  free(mesh.vertices);
  return count;
}

Test(channels, a_card_that_has_left_is_carved_or_decays) {
  static uint16_t depth[SAMPLE_PIXELS];
  for (int i = 0; i < SAMPLE_PIXELS; i++)
    depth[i] = abs(i % SAMPLE_WIDTH - 48) < 10 && abs(i / SAMPLE_WIDTH - 36) < 10 ? 900 : 1510;
  write_wall();
  write_png(frame_path("in", 0, "depth.png"), SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_LINEAR_Y,
            depth);
  for (int i = 1; i < 4; i++) add_wall(i, 1510);
  cr_assert(vertices_nearer_than("", 1.3) > 15 && vertices_nearer_than("--decay 4", 1.3) > 15);
  cr_assert(!vertices_nearer_than("--carve", 1.3) && !vertices_nearer_than("--decay 3", 1.3));
  cr_assert(vertices_nearer_than("--carve", 2) == vertices_nearer_than("--frames 1:", 2));
  expect_refusal(SAMPLE "--max-weight 2 --min-views 3 -o x.ply", 1, "empty", "--min-views");
}

Test(channels, occupancy_runs_from_free_through_occupied_to_unknown) {
  write_wall();
  fuse(SAMPLE "--free-space --save free.vhg"), fuse(SAMPLE "--save plain.vhg");
  const char *drawing = "--slice d.png --slice-at y=-0.1:0.1 --occupancy map.png";
  fuse(format(SAMPLE "%s", drawing));
  const uint64_t hash = hash_file("map.png");
  fuse(format("--load free.vhg --device cpu %s", drawing));
  cr_assert(hash_file("map.png") == hash);
  expect_refusal(format("--load plain.vhg --device cpu %s", drawing), 1, "plain.vhg",
                 "--free-space");
  png_image png = {.version = PNG_IMAGE_VERSION};
  cr_assert(png_image_begin_read_from_file(&png, "map.png") && png.format == PNG_FORMAT_GRAY);
  uint8_t *greys = calloc(png.width, png.height);
  cr_assert(png_image_finish_read(&png, NULL, greys, 0, NULL));
  int runs[8] = {0}, lengths[8] = {0}, last = -1; /* down the middle, from behind the wall */
  for (size_t v = 0; v < png.height; v++) {
    const int grey = greys[v * png.width + png.width / 2];
    if (last < 0 || (runs[last] != grey && last < 7)) runs[++last] = grey;
    lengths[last]++;
  }
  cr_assert(last == 3 && runs[0] == 205 && runs[1] == 0 && runs[2] == 254 && runs[3] == 205);
  cr_assert(lengths[1] == 5 && lengths[2] > 25, "%d occupied, %d free", lengths[1], lengths[2]);
  free(greys);
}

/* A row without readings leaves one voxel unknown in some columns, at a height that varies. */
Test(channels, occupancy_takes_every_voxel_of_a_span_that_ends_on_their_faces) {
  static uint16_t depth[SAMPLE_PIXELS];
  for (int i = 0; i < SAMPLE_PIXELS; i++) depth[i] = i / SAMPLE_WIDTH == 50 ? 0 : 1510;
  write_wall();
  write_png(frame_path("in", 0, "depth.png"), SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_LINEAR_Y,
            depth);
  fuse(SAMPLE "--slice d.png --slice-at y=0.2:0.48 --occupancy faces.png");
  fuse(SAMPLE "--slice d.png --slice-at y=0.22:0.46 --occupancy centres.png");
  cr_assert(hash_file("faces.png") == hash_file("centres.png"));
}
