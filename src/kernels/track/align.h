/* Aligning a frame to the model by Gauss-Newton steps, in stages from coarse to fine:
 *
 *   search  several candidates start around the predicted motion, and each runs the coarse stages.
 *           Beside them, the frame is matched to itself, to see how well it can fix a pose at all.
 *   refine  the one that agrees best with the model runs the rest, and is judged.
 *
 * A back end repeats vh_warp_of, a sum of vh_pixel_terms and vh_advance until vh_is_done. */
#ifndef VH_KERNELS_TRACK_ALIGN_H
#define VH_KERNELS_TRACK_ALIGN_H

#include <voxhash/track.h>

#include "kernels/map/store.h"
#include "terms.h"

#define VH_CANDIDATES 24
#define VH_SEARCHERS (VH_CANDIDATES + 1) /* the last matches the frame to itself */
#define VH_SEARCH_STAGES 3
#define VH_STAGES 6
#define VH_MOST_ITERATIONS 12 /* of one stage */

typedef struct vh_stage {
  int level, iterations;
  float color_weight; /* pixels of motion that count as much as one level of brightness */
  float settled;      /* a step of fewer pixels ends the stage */
} vh_stage;

typedef struct vh_fit {
  vh_rigid motion; /* the model's camera from the frame's, in voxels */
  double gain, constraint;
  double overlap, agreement; /* in pixels, each of which agrees by 0 to 1 */
} vh_fit;

typedef struct vh_estimate {
  vh_fit fit;
  vh_fit rival; /* the search's, while the prediction has its turn */
  bool has_rival, is_own;
  int stage, iteration, total_iterations;
} vh_estimate;

/* On the device. */
typedef struct vh_track_state {
  vh_tracking result; /* its pose is the tracker's */
  vh_rigid velocity;  /* the last frame's motion */
} vh_track_state;

/* On the device, and zeroed for each frame. */
typedef struct vh_track_work {
  uint64_t readings;   /* the intake's tally */
  uint32_t is_good;    /* lets the frame be fused */
  vh_track_state next; /* becomes the state once the call cannot fail */
  vh_estimate candidates[VH_SEARCHERS];
  int64_t sums[(VH_STAGES - VH_SEARCH_STAGES + 1) * VH_MOST_ITERATIONS][VH_SUMS]; /* a GPU's */
} vh_track_work;

typedef struct vh_alignment {
  vh_pyramids pyramids;
  vh_stage stages[VH_STAGES];
  vh_track_state *state;
  vh_track_work *work;
  const uint32_t *any_block; /* zero if the grid is empty */
  float inverse_range;
  double voxel_size_m, min_inliers, min_overlap, min_constraint;
} vh_alignment;

VH_INLINE uint32_t vh_readings(const vh_alignment *job) {
  return (uint32_t)(job->work->readings >> VH_READINGS_SHIFT) &
         vh_below(VH_HITS_SHIFT - VH_READINGS_SHIFT);
}

/* About how many pixels of the model's view show a surface. */
VH_INLINE uint32_t vh_model_hits(const vh_alignment *job) {
  return 4 * (uint32_t)(job->work->readings >> VH_HITS_SHIFT);
}

VH_INLINE double vh_mean_depth(const vh_alignment *job) {
  const uint64_t sum = job->work->readings & (((uint64_t)1 << VH_READINGS_SHIFT) - 1);
  return sum ? (double)sum / vh_readings(job) : 1;
}

/* ---- Starting ---- */

/* Candidate 0 keeps the last frame's motion, and 1 stops. The others are turned or shifted from 0
 * by about as far as the coarsest level can pull. */
VH_INLINE vh_estimate vh_seed(const vh_alignment *job, int candidate, double depth) {
  const double far = 0.2;
  double turn[3] = {0, 0, 0}, shift[3] = {0, 0, 0}, pivot = 0;
  const double side = candidate & 1 ? -far : far, other = candidate & 2 ? -far : far;
  switch (candidate / 2) {
  case 0: break;
  case 1: turn[0] = side; break;
  case 2: turn[1] = side; break;
  case 3: turn[2] = side; break;
  case 4:
  case 5: turn[0] = side, turn[1] = other; break;
  case 6: shift[0] = side * depth / 2; break;
  case 7: shift[1] = side * depth / 2; break;
  case 8: shift[2] = side * depth / 2; break;
  case 9: turn[0] = side, pivot = depth; break; /* circling what it looks at */
  case 10: turn[1] = side, pivot = depth; break;
  default: turn[1] = 2 * side; break;
  }
  const vh_rigid aside = vh_rigid_of(turn, shift, pivot);
  const bool is_own = candidate == VH_CANDIDATES, stops = candidate == 1 || is_own;
  const vh_fit fit = {stops ? vh_rigid_identity() : vh_rigid_product(&job->state->velocity, &aside),
                      1, 0, 0, 0};
  /* The prediction skips the stage that only turns, which could spoil it. */
  const vh_estimate seed = {fit, fit, false, is_own, is_own ? VH_SEARCH_STAGES : candidate == 0,
                            0,   0};
  return seed;
}

/* Pixels that disagree count against a candidate, so that overlap alone does not win. */
VH_INLINE vh_estimate vh_choose(const vh_alignment *job) {
  const vh_estimate *candidates = job->work->candidates;
  double most = -VH_TRACK_PIXELS;
  int best = 0;
  VH_EACH(i, VH_CANDIDATES) {
    const double score = candidates[i].fit.agreement - 0.4 * candidates[i].fit.overlap;
    if (score > most) most = score, best = i;
  }
  return candidates[best];
}

/* ---- Iterating ---- */

VH_INLINE bool vh_is_done(const vh_estimate *estimate, bool searching) {
  return estimate->is_own ? estimate->total_iterations > 0
                          : estimate->stage == (searching ? VH_SEARCH_STAGES : VH_STAGES);
}

VH_INLINE float vh_pixel_angle(const vh_level *level) {
  return (fabsf(level->inverse_fx) + fabsf(level->inverse_fy)) / 2;
}

VH_INLINE vh_warp vh_warp_of(const vh_alignment *job, const vh_estimate *estimate, double depth) {
  const vh_stage *stage = &job->stages[estimate->stage];
  vh_warp warp;
  warp.level = job->pyramids.levels[stage->level];
  VH_EACH(i, 3) VH_EACH(j, 4) warp.motion[i][j] = (float)estimate->fit.motion.m[i][j];
  warp.first_facet = estimate->is_own ? job->pyramids.own_first : warp.level.first;
  warp.inverse_width = vh_reciprocal((float)warp.level.width);
  warp.depth = (float)depth;
  warp.inverse_range = job->inverse_range;
  warp.pivot = estimate->stage ? warp.depth : 0;
  warp.gain = (float)estimate->fit.gain;
  /* What a pixel of misalignment makes, and the noise of the sensor and of the voxels. */
  const float angle = vh_pixel_angle(&warp.level);
  warp.reach = angle + 0.005f + 0.25f * vh_reciprocal(warp.depth);
  warp.inverse_reach = vh_reciprocal(warp.reach);
  warp.color_weight = stage->color_weight * angle;
  return warp;
}

VH_INLINE double vh_mean_agreement(const vh_fit *fit) {
  return fit->agreement / (fit->overlap + 1);
}

/* The search cannot see a pattern that is finer than its pixels, and may be led astray by one. So
 * if the first stage after it ends away from the prediction, that stage runs again from there, and
 * the better goes on. Returns whether it is to run again. */
VH_INLINE bool vh_try_prediction(const vh_alignment *job, const vh_warp *warp,
                                 vh_estimate *estimate) {
  vh_fit *fit = &estimate->fit;
  if (estimate->has_rival) {
    /* The prediction must be beaten clearly, or a repeating pattern would make the pose jump. */
    if (vh_mean_agreement(&estimate->rival) > vh_mean_agreement(fit) + 0.04) *fit = estimate->rival;
    return false;
  }
  const vh_rigid predicted = job->state->velocity;
  const double near = 2 * vh_pixel_angle(&warp->level);
  if (vh_rigid_apart2(&fit->motion, &predicted, warp->depth) < near * near) return false;
  estimate->rival = *fit, estimate->has_rival = true;
  fit->motion = predicted;
  return true;
}

/* Takes one step. Damping leaves as predicted the directions that the images do not fix. */
VH_INLINE void vh_advance(const vh_alignment *job, const vh_warp *warp, const double sums[VH_SUMS],
                          vh_estimate *estimate) {
  const vh_stage *stage = &job->stages[estimate->stage];
  const double *tallies = sums + VH_PRODUCTS;
  const double mass = (tallies[VH_MASS] / VH_TALLY_UNIT + 1) * (VH_ROW_UNIT * VH_ROW_UNIT);
  const double damping = estimate->stage < VH_SEARCH_STAGES ? 3e-4 : 1e-5;
  double matrix[21], step[6], length2 = 0;
  VH_EACH(k, 21) matrix[k] = sums[k];
  VH_EACH(i, 6) {
    const bool is_held = estimate->stage == 0 && i >= 3; /* the first stage only turns */
    matrix[VH_LOWER(i, i)] += mass * (is_held ? 1e6 : damping);
    step[i] = -sums[VH_LOWER(6, i)] * warp->reach;
  }
  vh_ldl_factor(matrix);
  vh_ldl_solve(matrix, step);
  VH_EACH(i, 6) length2 += step[i] * step[i];
  VH_EACH(i, 3) step[3 + i] *= warp->depth;
  const vh_rigid change = vh_rigid_of(step, step + 3, warp->pivot);
  estimate->fit.motion = vh_rigid_product(&change, &estimate->fit.motion);
  estimate->fit.gain = (tallies[VH_LIT_M] + 255) / (tallies[VH_LIT_F] + 255);
  estimate->fit.overlap = tallies[VH_OVERLAP];
  estimate->fit.agreement = tallies[VH_AGREEMENT] / VH_TALLY_UNIT;
  estimate->total_iterations++;

  const double settled = stage->settled * vh_pixel_angle(&warp->level);
  if (!estimate->is_own && ++estimate->iteration < stage->iterations && length2 > settled * settled)
    return;
  estimate->iteration = 0;
  if (estimate->stage == VH_SEARCH_STAGES) {
    /* At finer levels the noise in a wall's normals would pass for shape. */
    estimate->fit.constraint = sqrt(vh_least_stiffness(matrix) / mass);
    if (estimate->is_own || vh_try_prediction(job, warp, estimate)) return;
  }
  estimate->stage++;
}

#endif
