/* A frame from a depth image and any colour image. */
#ifndef FUSE_RGBD_H
#define FUSE_RGBD_H

#include "frame.h"

frame_reader read_images;

#endif
