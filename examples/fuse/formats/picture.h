/* Pictures as PNG files. */
#ifndef FUSE_PICTURE_H
#define FUSE_PICTURE_H

#include "base/failure.h"

typedef enum pixel_format { GREY_8, GREY_16, RGB_8 } pixel_format;

/** `pixels` are packed rows. */
bool save_png(const char *path, int width, int height, pixel_format format, const void *pixels,
              failure *why);

#endif
