/* A camera and its pose, in the form that the passes use. Lengths are in voxels. */
#ifndef VH_KERNELS_GRID_VIEW_H
#define VH_KERNELS_GRID_VIEW_H

#include <voxhash/grid.h>

#include "lens.h"

/* A frame's blocks are named by their place in a lattice of 1024^3 blocks around its view. */
#define VH_LATTICE_SIDE 1024
#define VH_MAX_VIEW_RADIUS 4000
#define VH_MAX_PIXEL_WIDTH 256
#define VH_MAX_CAMERA_VOXELS 8000000

/* Real rotations are stored with few digits, or have drifted: 7-Scenes' by 4e-4. */
#define VH_RIGID_TOLERANCE 0.01

/* What is known without the pose. */
typedef struct vh_optics {
  vh_camera camera;
  double voxel_size_m;
  double middle[3]; /* the centre of a ball around the view, in the camera's frame */
} vh_optics;

/* Floats are relative to the camera's own block, so they stay small however far the scene is. */
typedef struct vh_view {
  float rays[3][3];        /* pixel (u, v, 1) to its ray, whose depth is 1 */
  float eye[3];            /* the camera's position */
  float projection[3][4];  /* position to (u + 1/2, v + 1/2, 1) * depth */
  int32_t corner[3];       /* the key of the lattice's first block */
  int32_t camera_block[3]; /* in the lattice */
} vh_view;

typedef enum vh_pose_fault {
  VH_POSE_GOOD,
  VH_POSE_NOT_FINITE,
  VH_POSE_NOT_AFFINE,
  VH_POSE_NOT_ROTATION,
  VH_POSE_MIRRORED,
  VH_POSE_TOO_FAR,
  VH_POSE_WITHHELD /* by a closed gate: no error, but the frame is passed over */
} vh_pose_fault;

VH_INLINE bool vh_pose_is_bad(uint32_t fault) { return fault && fault != VH_POSE_WITHHELD; }

VH_INLINE float vh_affine(const float *row, float x, float y, float z) {
  return fmaf(row[0], x, fmaf(row[1], y, fmaf(row[2], z, row[3])));
}

/* Entry (i, j) of the adjugate of the pose's rotation. */
VH_INLINE double vh_adjugate(const double *pose, int i, int j) {
  int a = (j + 1) % 3, b = (j + 2) % 3, c = (i + 1) % 3, d = (i + 2) % 3;
  return pose[4 * a + c] * pose[4 * b + d] - pose[4 * a + d] * pose[4 * b + c];
}

VH_INLINE double vh_determinant(const double *pose) {
  return pose[0] * vh_adjugate(pose, 0, 0) + pose[1] * vh_adjugate(pose, 1, 0) +
         pose[2] * vh_adjugate(pose, 2, 0);
}

VH_INLINE vh_pose_fault vh_pose_check(const double *pose, double voxel_size_m) {
  for (int i = 0; i < 16; i++)
    if (!(fabs(pose[i]) <= 0x1.fffffffffffffp1023)) return VH_POSE_NOT_FINITE;
  for (int j = 0; j < 4; j++)
    if (fabs(pose[12 + j] - (j == 3)) > 1e-4) return VH_POSE_NOT_AFFINE;
  for (int i = 0; i < 3; i++)
    for (int j = i; j < 3; j++) {
      double dot = pose[i] * pose[j] + pose[4 + i] * pose[4 + j] + pose[8 + i] * pose[8 + j];
      if (!(fabs(dot - (i == j)) <= VH_RIGID_TOLERANCE)) return VH_POSE_NOT_ROTATION;
    }
  if (vh_determinant(pose) < 0) return VH_POSE_MIRRORED;
  for (int i = 0; i < 3; i++)
    if (fabs(pose[4 * i + 3]) > VH_MAX_CAMERA_VOXELS * voxel_size_m) return VH_POSE_TOO_FAR;
  return VH_POSE_GOOD;
}

/* Projects with the true inverse: with the transpose, a slightly skewed rotation would put a
 * pixel's voxels outside the blocks marked for it. */
VH_INLINE vh_view vh_view_of(const vh_optics *optics, const double *pose) {
  const vh_camera *camera = &optics->camera;
  vh_view view;
  double eye[3], inverse[3][4], determinant = vh_determinant(pose);
  for (int i = 0; i < 3; i++) {
    const double *row = pose + 4 * i, *middle = optics->middle;
    double position = row[3] / optics->voxel_size_m, block = floor(position / VH_BLOCK_SIDE);
    double ahead = row[0] * middle[0] + row[1] * middle[1] + row[2] * middle[2];
    eye[i] = position - VH_BLOCK_SIDE * block;
    view.eye[i] = (float)eye[i];
    view.camera_block[i] = VH_LATTICE_SIDE / 2 - (int32_t)floor((eye[i] + ahead) / VH_BLOCK_SIDE);
    view.corner[i] = (int32_t)block - view.camera_block[i];
    double by_u = row[0] / camera->fx, by_v = row[1] / camera->fy;
    view.rays[i][0] = (float)by_u;
    view.rays[i][1] = (float)by_v;
    view.rays[i][2] = (float)(row[2] - by_u * camera->cx - by_v * camera->cy);
  }
  for (int i = 0; i < 3; i++) {
    for (int j = 0; j < 3; j++) inverse[i][j] = vh_adjugate(pose, i, j) / determinant;
    inverse[i][3] = -(inverse[i][0] * eye[0] + inverse[i][1] * eye[1] + inverse[i][2] * eye[2]);
  }
  for (int j = 0; j < 4; j++) {
    double z = inverse[2][j];
    view.projection[0][j] = (float)(camera->fx * inverse[0][j] + (camera->cx + 0.5) * z);
    view.projection[1][j] = (float)(camera->fy * inverse[1][j] + (camera->cy + 0.5) * z);
    view.projection[2][j] = (float)z;
  }
  return view;
}

#endif
