/* Judging an alignment, and moving the tracker by a good one. */
#ifndef VH_KERNELS_TRACK_VERDICT_H
#define VH_KERNELS_TRACK_VERDICT_H

#include "align.h"

/* Whether frame and model both have a pattern, and not the same one. Depth alone cannot tell one
 * stretch of a wall from another. */
VH_INLINE bool vh_colors_disagree(const double *tallies) {
  const double least_contrast = 8, least_correlation = 0.5;
  const double n = tallies[VH_LIT], f = tallies[VH_LIT_F], m = tallies[VH_LIT_M];
  const double ff = n * tallies[VH_LIT_FF] - f * f, mm = n * tallies[VH_LIT_MM] - m * m;
  const double plain = n * n * least_contrast * least_contrast;
  return ff > plain && mm > plain &&
         n * tallies[VH_LIT_FM] - f * m < least_correlation * sqrt(ff * mm);
}

/* A search this wide can lay some floor and wall of any frame on the model's. So the farther a pose
 * is from the prediction, the better it must fit. Points in front of the model tell most: those
 * behind it may only have been hidden from the last pose. */
VH_INLINE bool vh_fit_is_poor(const vh_alignment *job, const vh_fit *fit, const double *tallies) {
  const double far = 0.2, far_inliers = 0.78, far_intruders = 0.04;
  const double apart =
      sqrt(vh_rigid_apart2(&fit->motion, &job->state->velocity, vh_mean_depth(job)));
  const double doubt = VH_MIN(apart / far, 1), trust = 1 - doubt;
  const double inliers = VH_MAX(trust * job->min_inliers + doubt * far_inliers, job->min_inliers);
  const double intruders = trust * (1 - job->min_inliers) + doubt * far_intruders;
  return tallies[VH_INLIERS] < inliers * tallies[VH_OVERLAP] ||
         tallies[VH_INTRUDERS] > intruders * tallies[VH_OVERLAP];
}

/* The model's shape may hold a bare wall in place, but that shows no more than the wall does. */
VH_INLINE double vh_constraint_of(const vh_alignment *job, const vh_fit *fit) {
  return VH_MIN(fit->constraint, job->work->candidates[VH_CANDIDATES].fit.constraint);
}

VH_INLINE vh_tracking_state vh_judge_tracking(const vh_alignment *job, const vh_fit *fit,
                                              const double *tallies) {
  const uint32_t fewest = vh_level_pixels(&job->pyramids.levels[0]) / 50 + 6;
  if (vh_readings(job) < fewest) return VH_TRACKING_LOST;
  if (job->work->candidates[VH_CANDIDATES].fit.constraint < job->min_constraint)
    return VH_TRACKING_DEGENERATE;
  if (!*job->any_block) return VH_TRACKING_GOOD;
  /* A grid that began with a sparse frame can cover little of any other, and could never grow. */
  const bool covers_model = tallies[VH_OVERLAP] >= VH_MAX(0.6 * vh_model_hits(job), fewest) &&
                            2 * vh_model_hits(job) < vh_readings(job);
  if ((tallies[VH_OVERLAP] < job->min_overlap * vh_readings(job) && !covers_model) ||
      vh_fit_is_poor(job, fit, tallies) || vh_colors_disagree(tallies))
    return VH_TRACKING_LOST;
  return vh_constraint_of(job, fit) >= job->min_constraint ? VH_TRACKING_GOOD
                                                           : VH_TRACKING_DEGENERATE;
}

/* Writes the next state, given the sums of the last iteration. */
VH_INLINE void vh_conclude(const vh_alignment *job, const vh_estimate *estimate,
                           const double sums[VH_SUMS]) {
  const double *tallies = sums + VH_PRODUCTS;
  vh_tracking result = job->state->result;
  result.overlap = tallies[VH_OVERLAP] / VH_MAX(vh_readings(job), 1u);
  result.inliers = tallies[VH_INLIERS] / VH_MAX(tallies[VH_OVERLAP], 1);
  result.residual_m = sqrt(tallies[VH_SQUARES] / VH_MAX(tallies[VH_INLIERS], 1)) *
                      (job->voxel_size_m / VH_TALLY_UNIT);
  result.constraint = vh_constraint_of(job, &estimate->fit);
  result.iterations = estimate->total_iterations;
  result.state = vh_judge_tracking(job, &estimate->fit, tallies);

  const bool moves = result.state == VH_TRACKING_GOOD && *job->any_block;
  if (moves) {
    vh_rigid pose, motion = estimate->fit.motion;
    VH_EACH(i, 3) motion.m[i][3] *= job->voxel_size_m;
    VH_EACH(i, 3) VH_EACH(j, 4) pose.m[i][j] = result.world_from_camera[4 * i + j];
    pose = vh_rigid_product(&pose, &motion);
    pose = vh_rigid_straighten(&pose);
    VH_EACH(i, 3) VH_EACH(j, 4) result.world_from_camera[4 * i + j] = pose.m[i][j];
  }
  /* A motion that spans lost frames is no velocity. */
  const bool is_steady = moves && job->state->result.state == VH_TRACKING_GOOD;
  job->work->next.velocity =
      is_steady ? vh_rigid_straighten(&estimate->fit.motion) : vh_rigid_identity();
  job->work->next.result = result;
  job->work->is_good = result.state == VH_TRACKING_GOOD;
}

/* ---- The state ---- */

typedef struct vh_adoption {
  vh_track_state *state;
  const vh_track_state *next; /* on the device, or NULL for `given` */
  vh_track_state given;
} vh_adoption;

/* One element. */
VH_INLINE uint64_t vh_pass_track_adopt(const vh_adoption *job, size_t only) {
  (void)only;
  *job->state = job->next ? *job->next : job->given;
  return 0;
}

#endif
