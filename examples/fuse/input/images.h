/* Reading PNG and JPEG files. A damaged file is a failure, never a partly filled image. */
#ifndef FUSE_IMAGES_H
#define FUSE_IMAGES_H

#include "frame.h"

/** Sets the size and leaves the pixels undefined. Refuses a size that the library would. */
bool image_resize(image *picture, int width, int height, size_t pixel_bytes, failure *why);

/** Reads a 16-bit grey PNG as uint16_t. */
bool read_depth_image(const char *path, image *depth, failure *why);

/** Reads a PNG or a JPEG, whatever its name says, as RGB8. */
bool read_color_image(const char *path, image *color, failure *why);

/** Reads the grey levels or palette indices of a PNG as uint16_t. */
bool read_label_image(const char *path, image *labels, failure *why);

#endif
