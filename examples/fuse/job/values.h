/* The kinds of value that an option can take. */
#ifndef FUSE_VALUES_H
#define FUSE_VALUES_H

#include "layouts/request.h"

#include <stdio.h>

typedef struct device_choice {
  const char *argument; /**< as typed, for messages */
  vh_device_kind kind;
  int ordinal;
} device_choice;

typedef struct slice_plane {
  char axis; /**< 'x', 'y' or 'z'; 0 if none was chosen */
  double from_m, to_m;
} slice_plane;

typedef struct slice_options {
  const char *file; /**< NULL if not asked for; first, where the table looks for an output */
  char placement[FILENAME_MAX]; /**< the file beside it */
  slice_plane plane;
  double range_m; /**< 0 if not given */
} slice_options;

/** Stores what `text` means in `field`, whose type is given below. False if it is no such value. */
typedef bool value_parser(const char *text, void *field);

value_parser parse_path, parse_png_path;                           /* const char * */
value_parser parse_positive, parse_voxel_size;                     /* double */
value_parser parse_sample_count;                                   /* int, from 1 to 65535 */
value_parser parse_room_count;                                     /* int */
value_parser parse_byte_count;                                     /* size_t, not 0 */
value_parser parse_weight_cap, parse_class_count, parse_cell_side; /* int */
value_parser parse_camera;                                         /* const char * */
value_parser parse_frame_range;                                    /* frame_range */
value_parser parse_slice_path;                                     /* slice_options */
value_parser parse_plane;                                          /* slice_plane */
value_parser parse_device;                                         /* device_choice */

#endif
