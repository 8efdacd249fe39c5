#include "picture.h"

#include "base/system.h"

#include <png.h>

typedef struct picture {
  png_image png;
  const void *pixels;
} picture;

static bool write_png(FILE *file, const void *contents) {
  picture copy = *(const picture *)contents;
  return png_image_write_to_stdio(&copy.png, file, 0, copy.pixels, 0, NULL);
}

bool save_png(const char *path, int width, int height, pixel_format format, const void *pixels,
              failure *why) {
  static const png_uint_32 formats[] = {
      [GREY_8] = PNG_FORMAT_GRAY, [GREY_16] = PNG_FORMAT_LINEAR_Y, [RGB_8] = PNG_FORMAT_RGB};
  const png_image png = {.version = PNG_IMAGE_VERSION,
                         .width = (png_uint_32)width,
                         .height = (png_uint_32)height,
                         .format = formats[format],
                         .flags =
                             PNG_IMAGE_FLAG_FAST}; /* the smallest file takes longer than fusing */
  return write_output(path, write_png, &(picture){png, pixels}, why);
}
