/* Choosing the pyramids' levels and the stages of an alignment for a camera. */
#ifndef VH_HOST_TRACK_PLAN_H
#define VH_HOST_TRACK_PLAN_H

#include "kernels/track/align.h"

#define VH_SURVEY_PIXELS 8192 /* the most in the level where the constraint is measured */

/* Fills in the job's levels and stages, and gives the pinhole camera of the finest level. Returns
 * the side of the square of the frame's pixels that make one of its own. */
int vh_plan_alignment(const vh_camera *camera, vh_alignment *job, vh_camera *finest);

#endif
