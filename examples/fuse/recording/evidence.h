/* The parts of the diagnosis, and what they share. */
#ifndef FUSE_EVIDENCE_H
#define FUSE_EVIDENCE_H

#include "recording.h"

/** Whether depth that is carried from frame to frame lands on depth, or would under another
 *  convention or depth scale. */
bool check_motion(const recording *source, pose_convention given, int threads, failure *why);

/** All that `diagnose` does for point clouds. */
bool check_clouds(const recording *source, const recording_options *options, double voxel_size_m,
                  double range_m, failure *why);

/** Fails, saying how `better` differs from `given`, then `evidence`, and then the options. */
bool refuse_convention(const recording *source, pose_convention given, pose_convention better,
                       const char *evidence, failure *why);

/** How many threads may each hold two such frames. */
int affordable_threads(const decoded_frame *like);

static inline double pose_units_per_m(pose_convention convention) {
  return convention.units_per_m != 0 ? convention.units_per_m : 1;
}

/** One of `samples` positions that are spread evenly over `count`. */
static inline size_t spread(size_t sample, size_t samples, size_t count) {
  return (2 * sample + 1) * count / (2 * samples);
}

/** In metres, or 0 for no reading. */
static inline double depth_at(const vh_frame *frame, size_t x, size_t y) {
  const uint16_t units = ((const uint16_t *)frame->depth)[y * frame->camera.width + x];
  return units == UINT16_MAX ? 0 : units / frame->depth_units_per_m;
}

#endif
