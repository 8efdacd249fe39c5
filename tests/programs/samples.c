#include "samples.h"

#include "files.h"
#include "room/room.h"

#include <criterion/criterion.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include <jpeglib.h>

const char *frame_path(const char *folder, int number, const char *kind) {
  return format("%s/frame-%06d.%s", folder, number, kind);
}

void write_png(const char *path, int width, int height, uint32_t png_format, const void *pixels) {
  png_image png = {.version = PNG_IMAGE_VERSION,
                   .width = width,
                   .height = height,
                   .format = png_format,
                   .flags = PNG_IMAGE_FLAG_FAST};
  cr_assert(png_image_write_to_file(&png, path, 0, pixels, 0, NULL), "%s: %s", path, png.message);
}

void write_sized_jpeg(const char *path, int width, int height, const uint8_t *rgb) {
  FILE *file = fopen(path, "wb");
  cr_assert(file, "cannot write %s", path);
  struct jpeg_error_mgr errors;
  struct jpeg_compress_struct jpeg = {.err = jpeg_std_error(&errors)};
  jpeg_create_compress(&jpeg);
  jpeg_stdio_dest(&jpeg, file);
  jpeg.image_width = width;
  jpeg.image_height = height;
  jpeg.input_components = 3;
  jpeg.in_color_space = JCS_RGB;
  jpeg_set_defaults(&jpeg);
  jpeg_set_quality(&jpeg, 95, TRUE);
  jpeg.comp_info[0].h_samp_factor = jpeg.comp_info[0].v_samp_factor =
      1; /* keeps small details' colour */
  jpeg_start_compress(&jpeg, TRUE);
  for (size_t y = 0; y < (size_t)height; y++) {
    JSAMPROW row = (JSAMPROW)rgb + y * 3 * width;
    jpeg_write_scanlines(&jpeg, &row, 1);
  }
  jpeg_finish_compress(&jpeg);
  jpeg_destroy_compress(&jpeg);
  fclose(file);
}

void write_jpeg(const char *path, const uint8_t *rgb) {
  write_sized_jpeg(path, SAMPLE_WIDTH, SAMPLE_HEIGHT, rgb);
}

void write_npy(const char *path, const char *type, const char *shape, const void *data,
               size_t bytes) {
  char *file = calloc(128 + bytes, 1);
  memcpy(file, "\x93NUMPY\1\0\x76", 10);
  snprintf(file + 10, 119, "%-117s\n",
           format("{'descr': '%s', 'fortran_order': False, 'shape': (%s), }", type, shape));
  memcpy(file + 128, data, bytes);
  write_file(path, file, 128 + bytes);
  free(file);
}

void write_flat_depth(const char *path, uint16_t depth_mm) {
  uint16_t depth[SAMPLE_PIXELS];
  for (int i = 0; i < SAMPLE_PIXELS; i++) depth[i] = depth_mm;
  write_png(path, SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_LINEAR_Y, depth);
}

static void write_matrix(const char *path, int side, const double *matrix) {
  FILE *file = fopen(path, "w");
  cr_assert(file, "cannot write %s", path);
  for (int i = 0; i < side * side; i++)
    fprintf(file, "%.17g%c", matrix[i], (i + 1) % side ? ' ' : '\n');
  fclose(file);
}

void write_sample(int count) {
  const vh_camera camera = room_camera(SAMPLE_WIDTH, SAMPLE_HEIGHT);
  make_folder("in");
  write_matrix("in/camera-intrinsics.txt", 3,
               (double[]){camera.fx, 0, camera.cx, 0, camera.fy, camera.cy, 0, 0, 1});
  for (int i = 0; i < count; i++) {
    double pose[16];
    uint16_t depth[SAMPLE_PIXELS];
    uint8_t rgb[3 * SAMPLE_PIXELS];
    room_pose((double)i / count, pose);
    room_render(&camera, pose, depth, rgb);
    write_matrix(frame_path("in", i, "pose.txt"), 4, pose);
    write_png(frame_path("in", i, "depth.png"), SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_LINEAR_Y,
              depth);
    write_png(frame_path("in", i, "color.png"), SAMPLE_WIDTH, SAMPLE_HEIGHT, PNG_FORMAT_RGB, rgb);
  }
}

void move_frame(int number, const char *stem) {
  static const char *const kinds[] = {"depth.png", "color.png", "pose.txt"};
  for (int i = 0; i < 3; i++)
    move_file(frame_path("in", number, kinds[i]), format("%s.%s", stem, kinds[i]));
}

void write_wall(void) {
  make_folder("in");
  write_text("in/camera-intrinsics.txt", "80 0 40\n0 60 30\n0 0 1\n");
  write_text(frame_path("in", 0, "pose.txt"), IDENTITY_POSE);
  write_flat_depth(frame_path("in", 0, "depth.png"), 1510);
}
