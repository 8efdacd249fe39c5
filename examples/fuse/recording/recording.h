/* A source of frames: a folder in a known layout, loose files, or the built-in room.
 *
 *   failure why;
 *   recording *source = recording_open(&(recording_options){.folder = folder}, &why);
 *   decoded_frame decoded = {0};
 *   for (size_t i = 0; i < recording_frame_count(source); i++)
 *     if (recording_decode(source, i, &decoded, &why)) vh_grid_fuse(grid, &decoded.frame);
 *   decoded_frame_free(&decoded);
 *   recording_close(source);
 */
#ifndef FUSE_RECORDING_H
#define FUSE_RECORDING_H

#include "layouts/request.h"

typedef struct recording recording;

/** What became of the frames in the range that was asked for, but for those that are left. */
typedef struct skipped_frames {
  size_t without_pose, without_file;
  const char *first_without_pose, *first_absent_file;
} skipped_frames;

/** Lists the frames that can be fused, in order. Returns NULL on failure. */
recording *recording_open(const recording_options *options, failure *why);
void recording_close(recording *source);

/** At least 1. */
size_t recording_frame_count(const recording *source);
const listed_frame *recording_frame(const recording *source, size_t index);
const skipped_frames *recording_skipped(const recording *source);

/** Such as "TUM RGB-D". */
const char *recording_layout(const recording *source);

/** Whether any frame has colour. */
bool recording_has_color(const recording *source);

/** Whether the options asked for tracking, or images have no file of poses. */
bool recording_is_tracked(const recording *source);

/** Whether `path` is one of the files that the frames are read from. */
bool recording_reads(const recording *source, const char *path);

/** Reads one frame. Any number of threads may call it at once, each with its own `decoded`. */
bool recording_decode(const recording *source, size_t index, decoded_frame *decoded, failure *why);

/** The same without its colour image, which takes longer. */
bool recording_decode_depth(const recording *source, size_t index, decoded_frame *decoded,
                            failure *why);

#endif
