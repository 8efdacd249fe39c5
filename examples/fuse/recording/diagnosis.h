/* Finds the mistakes that would give an empty or smeared mesh, before anything is fused. */
#ifndef FUSE_DIAGNOSIS_H
#define FUSE_DIAGNOSIS_H

#include "recording.h"

/** Fails, naming the cause and the option that cures it, if the first image is damaged or does not
 *  fit its camera, if every reading is out of range, or if the frames plainly fit another
 *  convention for the poses or another depth scale. Warns if most readings are out of range. */
bool diagnose(const recording *source, const recording_options *options, double voxel_size_m,
              double max_depth_m, failure *why);

#endif
