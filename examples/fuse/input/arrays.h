/* Reading a frame's labels and features. */
#ifndef FUSE_ARRAYS_H
#define FUSE_ARRAYS_H

#include "frame.h"

/** By the extension: NumPy's .npy, SemanticKITTI's .label, or a PNG of grey levels or palette
 *  indices. */
bool read_value_array(const char *path, value_array *array, failure *why);

#endif
