/* Each fault gives one message that names the file, and leaves an earlier mesh alone. */
#include "program.h"
#include "samples.h"

#include <stdlib.h>
#include <unistd.h>
#include <zlib.h>

PROGRAM_SUITE(bad_input);

#define DEPTH "in/frame-000001.depth.png"
#define COLOR "in/frame-000001.color.png"
#define POSE "in/frame-000001.pose.txt"
#define INTRINSICS "in/camera-intrinsics.txt"

static const uint16_t blank[6 * SAMPLE_PIXELS];

static void expect_fault(const char *culprit, const char *cause) {
  write_text("out.ply", "an earlier mesh");
  const uint64_t earlier = hash_file("out.ply");
  const size_t entries = count_entries(".");
  expect_refusal(SAMPLE "-o out.ply", 1, culprit, cause);
  cr_expect_eq(hash_file("out.ply"), earlier);
  cr_expect_eq(count_entries("."), entries);
}

static void expect_bad_text(const char *path, const char *text, const char *cause) {
  write_text(path, text);
  expect_fault(path, cause);
}

static void expect_every_cut_refused(const char *path) {
  const size_t size = file_size(path), cuts[] = {size - 1, size * 3 / 4, 20};
  for (int i = 0; i < 3; i++) {
    cr_assert_eq(truncate(path, (off_t)cuts[i]), 0);
    expect_fault(path, "truncated");
  }
  expect_bad_text(path, "", "empty");
}

/* Writes a big-endian number over some bytes of a file. */
static void patch(const char *path, size_t offset, int bytes, uint32_t value) {
  const file_bytes file = read_file(path);
  for (int i = 0; i < bytes; i++) file.data[offset + i] = (char)(value >> 8 * (bytes - 1 - i));
  write_file(path, file.data, file.size);
  free(file.data);
}

static const char *use_jpeg_color(void) {
  uint8_t rgb[3 * SAMPLE_PIXELS];
  for (unsigned i = 0; i < sizeof rgb; i++) rgb[i] = (uint8_t)(i * i / 7);
  remove_file(COLOR);
  write_jpeg("in/frame-000001.color.jpg", rgb);
  return "in/frame-000001.color.jpg";
}

Test(bad_input, a_folder_that_is_missing_a_file_or_empty) {
  expect_fault("in: ", "No such file");
  write_text("in", "");
  expect_fault("in: ", "Not a directory");
  remove_file("in");
  make_folder("in");
  expect_fault("in: ", "no frames");
}

Test(bad_input, a_truncated_depth_image) {
  write_sample(3);
  expect_every_cut_refused(DEPTH);
}

Test(bad_input, a_truncated_png_colour_image) {
  write_sample(3);
  expect_every_cut_refused(COLOR);
}

Test(bad_input, a_truncated_jpeg) {
  write_sample(3);
  expect_every_cut_refused(use_jpeg_color());
}

Test(bad_input, a_jpeg_that_ends_early_but_properly) {
  write_sample(3);
  const char *path = use_jpeg_color();
  patch(path, file_size(path) / 2, 2, 0xffd9);
  expect_fault(path, "JPEG");
}

Test(bad_input, a_damaged_or_foreign_depth_image) {
  write_sample(3);
  patch(DEPTH, file_size(DEPTH) / 2, 4, 0x12345678);
  expect_fault(DEPTH, "PNG");
  expect_bad_text(DEPTH, "<html>404 Not Found</html>", "PNG");
  remove_file(DEPTH);
  make_link("gone", DEPTH);
  expect_fault(DEPTH, "No such file");
}

Test(bad_input, depth_of_8_bits_or_in_colour) {
  write_sample(3);
  write_png(DEPTH, SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_GRAY, blank);
  expect_fault(DEPTH, "8-bit");
  write_png(DEPTH, SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_LINEAR_RGB, blank);
  expect_fault(DEPTH, "one channel");
}

Test(bad_input, colour_of_another_size) {
  write_sample(3);
  write_png(COLOR, 48, 72, PNG_FORMAT_RGB, blank);
  expect_fault(COLOR, "48 x 72");
}

Test(bad_input, a_png_that_claims_to_be_huge) {
  write_sample(3);
  patch(DEPTH, 16, 4, 2000000000);
  patch(DEPTH, 20, 4, 2000000000);
  const file_bytes file = read_file(DEPTH);
  patch(DEPTH, 29, 4, (uint32_t)crc32(0, (const Bytef *)file.data + 12, 17));
  free(file.data);
  expect_fault(DEPTH, "limit is 16384");
}

Test(bad_input, a_jpeg_that_claims_to_be_huge) {
  write_sample(3);
  const char *path = use_jpeg_color();
  const file_bytes file = read_file(path);
  size_t frame_header = 0;
  while ((uint8_t)file.data[frame_header] != 0xff || (uint8_t)file.data[frame_header + 1] != 0xc0)
    frame_header++;
  free(file.data);
  patch(path, frame_header + 5, 4, 60000U << 16 | 60000U);
  expect_fault(path, "60000 x 60000");
}

Test(bad_input, a_pose_that_is_not_rigid) {
  write_sample(3);
  expect_bad_text(POSE, "2 0 0 0  0 2 0 0  0 0 2 0  0 0 0 1", "rigid");
  expect_bad_text(POSE, "1 0.3 0 0  0 1 0 0  0 0 1 0  0 0 0 1", "rigid");
  expect_bad_text(POSE, "-1 0 0 0  0 1 0 0  0 0 1 0  0 0 0 1", "rigid");
  expect_bad_text(POSE, "1 0 0 0  0 1 0 0  0 0 1 0  1 2 3 1", "rigid");
}

Test(bad_input, a_pose_that_cannot_be_read) {
  write_sample(3);
  expect_bad_text(POSE, "1 0 0 0\n0 1 0 0\n0 0 1 0.5m\n0 0 0 1", "line 3: \"0.5m\"");
  expect_bad_text(POSE, "1 0 0 0\n0 1 0 0\n0 0 1\n", "11 numbers");
  expect_bad_text(POSE, "1 0 0 0,5\n0 1 0 0\n0 0 1 0\n0 0 0 1", "comma");
  write_file(POSE, "\xff\xfe\x31\0", 4);
  expect_fault(POSE, "UTF-16");
}

Test(bad_input, intrinsics_that_are_no_camera) {
  write_sample(3);
  expect_bad_text(INTRINSICS, "72 47.5 35.5", "3 numbers");
  expect_bad_text(INTRINSICS, "0 0 47.5  0 0 35.5  0 0 1", "camera matrix");
  expect_bad_text(INTRINSICS, "72 0 0  0 72 0  47.5 35.5 1", "camera matrix");
  expect_bad_text(INTRINSICS, "0.001 0 47.5  0 0.001 35.5  0 0 1", "camera");
}

Test(bad_input, a_voxel_too_small_for_the_view_does_not_blame_the_pose) {
  write_sample(3);
  expect_refusal(SAMPLE "-o out.ply --voxel 1e-5", 1, "--voxel 1e-05", "--max-depth 4");
}

Test(bad_input, two_frames_with_one_number) {
  write_sample(3);
  move_frame(2, "in/frame-1");
  expect_fault("frame-1.depth.png", "same number");
}

Test(bad_input, the_lowest_numbered_fault_is_the_one_named) {
  write_sample(2);
  move_frame(0, "in/frame-10");
  move_frame(1, "in/frame-9");
  write_text("in/frame-10.depth.png", "");
  expect_bad_text("in/frame-9.depth.png", "", "empty");
}
