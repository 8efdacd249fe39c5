/* Small recordings, made for a test in its scratch folder. */
#ifndef TESTS_PROGRAMS_SAMPLES_H
#define TESTS_PROGRAMS_SAMPLES_H

#include <png.h>
#include <stdint.h>

enum { SAMPLE_WIDTH = 96, SAMPLE_HEIGHT = 72, SAMPLE_PIXELS = SAMPLE_WIDTH * SAMPLE_HEIGHT };

#define IDENTITY_POSE "1 0 0 0\n0 1 0 0\n0 0 1 0\n0 0 0 1\n"

/** Such as "in/frame-000002.pose.txt". The string is format()'s. */
const char *frame_path(const char *folder, int number, const char *kind);

/** @param png_format  PNG_FORMAT_LINEAR_Y for 16-bit depth, PNG_FORMAT_RGB, and so on */
void write_png(const char *path, int width, int height, uint32_t png_format, const void *pixels);
void write_sized_jpeg(const char *path, int width, int height, const uint8_t *rgb);

/** `type` and `shape` are as in NumPy's header, such as "<f4" and "6, 8". */
void write_npy(const char *path, const char *type, const char *shape, const void *data,
               size_t bytes);

/** Of the samples' size. */
void write_jpeg(const char *path, const uint8_t *rgb);
void write_flat_depth(const char *path, uint16_t depth_mm);

/** Makes the folder "in": intrinsics, and frames 0 to count - 1 of the room with PNG colour. */
void write_sample(int count);

/** Renames a sample frame's three files to `stem`.depth.png and so on. */
void move_frame(int number, const char *stem);

/** Makes the folder "in": one frame without colour, of a wall 1.51 m ahead of the identity pose. */
void write_wall(void);

#endif
