/* Rigid motions and the 6 x 6 solve, in exactly rounded operations: no trigonometry. */
#ifndef VH_KERNELS_TRACK_RIGID_H
#define VH_KERNELS_TRACK_RIGID_H

#include <math.h>
#include <voxhash/detail/portable.h>

/* NOLINTNEXTLINE(bugprone-macro-parentheses): `i` is a name to declare */
#define VH_EACH(i, count) VH_UNROLL for (int i = 0; i < (count); i++)

/* The top three rows of a 4 x 4 pose. */
typedef struct vh_rigid {
  double m[3][4];
} vh_rigid;

VH_INLINE vh_rigid vh_rigid_identity(void) {
  vh_rigid identity = {{{1, 0, 0, 0}, {0, 1, 0, 0}, {0, 0, 1, 0}}};
  return identity;
}

VH_INLINE vh_rigid vh_rigid_product(const vh_rigid *a, const vh_rigid *b) {
  vh_rigid product;
  VH_EACH(i, 3) {
    const double *row = a->m[i];
    VH_EACH(j, 4) product.m[i][j] = row[0] * b->m[0][j] + row[1] * b->m[1][j] + row[2] * b->m[2][j];
    product.m[i][3] += row[3];
  }
  return product;
}

/* Turns about the point (0, 0, pivot), and then shifts. The Cayley map stands in for the
 * exponential: it is always a rotation, by 2 atan(|turn| / 2). */
VH_INLINE vh_rigid vh_rigid_of(const double turn[3], const double shift[3], double pivot) {
  const double x = turn[0], y = turn[1], z = turn[2], s = 2 / (4 + x * x + y * y + z * z);
  vh_rigid motion = {{{1 - s * (y * y + z * z), s * (x * y - 2 * z), s * (x * z + 2 * y), 0},
                      {s * (x * y + 2 * z), 1 - s * (x * x + z * z), s * (y * z - 2 * x), 0},
                      {s * (x * z - 2 * y), s * (y * z + 2 * x), 1 - s * (x * x + y * y), 0}}};
  VH_EACH(i, 3) motion.m[i][3] = shift[i] + pivot * ((i == 2) - motion.m[i][2]);
  return motion;
}

/* Squares the error of a matrix that is nearly a rotation, by a Newton-Schulz step. */
VH_INLINE vh_rigid vh_rigid_straighten(const vh_rigid *pose) {
  vh_rigid fix = vh_rigid_identity();
  VH_EACH(i, 3) VH_EACH(j, 3) {
    double dot = 0;
    VH_EACH(k, 3) dot += pose->m[k][i] * pose->m[k][j];
    fix.m[i][j] = (3 * (i == j) - dot) / 2;
  }
  return vh_rigid_product(pose, &fix);
}

/* About the square of the angle between two motions, with a shift seen from `depth` as an angle. */
VH_INLINE double vh_rigid_apart2(const vh_rigid *a, const vh_rigid *b, double depth) {
  double turn2 = 0, shift2 = 0;
  VH_EACH(i, 3) VH_EACH(j, 4) {
    const double apart = a->m[i][j] - b->m[i][j];
    *(j < 3 ? &turn2 : &shift2) += apart * apart;
  }
  return turn2 / 2 + shift2 / (depth * depth);
}

/* ---- Symmetric positive definite systems ---- */

/* Where entry (i, j), with j <= i, is in a packed lower triangle. */
#define VH_LOWER(i, j) ((i) * ((i) + 1) / 2 + (j))

/* Replaces a matrix by the L of its L D L^T, with 1 / D on the diagonal. */
VH_INLINE void vh_ldl_factor(double a[21]) {
  VH_EACH(j, 6) {
    const double inverse = a[VH_LOWER(j, j)] = 1 / a[VH_LOWER(j, j)];
    VH_EACH(up, 5 - j) { /* from the last row up, so that the rows above are not yet scaled */
      const int i = 5 - up;
      const double share = a[VH_LOWER(i, j)] * inverse;
      VH_EACH(k, i - j) a[VH_LOWER(i, j + 1 + k)] -= share * a[VH_LOWER(j + 1 + k, j)];
      a[VH_LOWER(i, j)] = share;
    }
  }
}

VH_INLINE void vh_ldl_solve(const double factors[21], double x[6]) {
  VH_EACH(i, 6) VH_EACH(j, i) x[i] -= factors[VH_LOWER(i, j)] * x[j];
  VH_EACH(up, 6) {
    const int i = 5 - up;
    x[i] *= factors[VH_LOWER(i, i)];
    VH_EACH(k, up) x[i] -= factors[VH_LOWER(i + 1 + k, i)] * x[i + 1 + k];
  }
}

/* One over the trace of the inverse: from a sixth of the smallest eigenvalue to all of it. */
VH_INLINE double vh_least_stiffness(const double factors[21]) {
  double trace = 0;
  VH_EACH(i, 6) {
    double x[6] = {0, 0, 0, 0, 0, 0};
    x[i] = 1;
    vh_ldl_solve(factors, x);
    trace += x[i];
  }
  return 1 / trace;
}

#endif
