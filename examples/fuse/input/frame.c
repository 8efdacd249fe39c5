#include "frame.h"

#include <stdlib.h>

size_t decoded_frame_bytes(const decoded_frame *decoded) {
  size_t bytes = 0;
  for (int k = 0; k < CHANNEL_KINDS; k++)
    bytes += decoded->values[k].file.capacity + decoded->values[k].picture.capacity_bytes;
  return bytes + decoded->depth.capacity_bytes + decoded->color.capacity_bytes +
         decoded->points.capacity + decoded->file.capacity;
}

void decoded_frame_free(decoded_frame *decoded) {
  free(decoded->depth.pixels);
  free(decoded->color.pixels);
  free(decoded->points.bytes);
  free(decoded->file.bytes);
  for (int k = 0; k < CHANNEL_KINDS; k++)
    free(decoded->values[k].file.bytes), free(decoded->values[k].picture.pixels);
  *decoded = (decoded_frame){0};
}
