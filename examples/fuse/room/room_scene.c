#include "room_scene.h"

#include "room.h"

#include <math.h>

enum {
  CREAM = 0xf3ead8,
  OAK = 0xd2a26b,
  WALNUT = 0x8a5a3b,
  TEAL = 0x2b8089,
  LIGHT_TEAL = 0x43a0a5,
  MUSTARD = 0xedb53f,
  CORAL = 0xe2674b,
  NAVY = 0x2f4468,
  SAGE = 0xa9c4b4,
  LEAF = 0x559652,
  LIGHT_LEAF = 0x7db35e
};

/* Nothing is thinner than 6 cm, so that 1 cm voxels see both sides of it. */
const room_solid room_solids[] = {
    /* The floor, the walls and what lies flat on them. */
    {BOX, {0, 0, -0.06}, {1.6, 1.6, 0.06}, PLANKS, OAK},
    {BOX, {-1.66, 0.06, 0.84}, {0.06, 1.66, 0.96}, WALLPAPER, SAGE},
    {BOX, {0, 1.66, 0.84}, {1.6, 0.06, 0.96}, WALLPAPER, 0xeedcc0},
    {POST, {0.15, -0.25, -0.02}, {1.0, 1.0, 0.04}, RUG, CREAM},
    {BOX, {0.05, 1.61, 1.3}, {0.56, 0.04, 0.31}, PAINTING, WALNUT},
    {ROLL_X, {-1.61, 0.75, 1.35}, {0.05, 0.2, 0.2}, RUG, CREAM},
    /* The sofa. */
    {BOX, {0.05, 1.2, 0.14}, {0.9, 0.4, 0.14}, PLAIN, TEAL},
    {BOX, {0.05, 1.5, 0.45}, {0.9, 0.1, 0.25}, PLAIN, TEAL},
    {ROLL_X, {0.05, 1.49, 0.7}, {0.9, 0.11, 0.11}, PLAIN, TEAL},
    {BOX, {-0.85, 1.19, 0.23}, {0.1, 0.41, 0.23}, PLAIN, TEAL},
    {BOX, {0.95, 1.19, 0.23}, {0.1, 0.41, 0.23}, PLAIN, TEAL},
    {ROLL_Y, {-0.85, 1.19, 0.48}, {0.12, 0.41, 0.12}, PLAIN, TEAL},
    {ROLL_Y, {0.95, 1.19, 0.48}, {0.12, 0.41, 0.12}, PLAIN, TEAL},
    {BOX, {-0.35, 1.09, 0.34}, {0.385, 0.32, 0.06}, PLAIN, LIGHT_TEAL},
    {BOX, {0.45, 1.09, 0.34}, {0.385, 0.32, 0.06}, PLAIN, LIGHT_TEAL},
    {ROLL_Y, {-0.5, 1.34, 0.56}, {0.17, 0.06, 0.17}, PLAIN, MUSTARD},
    {ROLL_Y, {0.55, 1.34, 0.55}, {0.16, 0.06, 0.16}, PLAIN, CORAL},
    /* The table. */
    {POST, {0.15, -0.15, 0.41}, {0.42, 0.42, 0.04}, PLAIN, WALNUT},
    {POST, {0.15, -0.15, 0.2}, {0.13, 0.13, 0.2}, PLAIN, WALNUT},
    {BALL, {0.02, -0.03, 0.53}, {0.1, 0.1, 0.1}, PLAIN, CREAM},
    {POST, {0.02, -0.03, 0.64}, {0.045, 0.045, 0.06}, PLAIN, CREAM},
    {BOX, {0.28, -0.3, 0.48}, {0.13, 0.09, 0.03}, PLAIN, MUSTARD},
    /* The bookcase. */
    {BOX, {-1.43, -0.5, 0.22}, {0.17, 0.6, 0.22}, PLAIN, WALNUT},
    {BOX, {-1.43, -0.5, 0.82}, {0.17, 0.6, 0.03}, PLAIN, WALNUT},
    {BOX, {-1.43, -0.5, 1.23}, {0.17, 0.6, 0.03}, PLAIN, WALNUT},
    {BOX, {-1.43, -1.1, 0.63}, {0.17, 0.03, 0.63}, PLAIN, WALNUT},
    {BOX, {-1.43, 0.1, 0.63}, {0.17, 0.03, 0.63}, PLAIN, WALNUT},
    {BOX, {-1.46, -0.72, 0.57}, {0.14, 0.36, 0.13}, BOOKS, 0},
    {BOX, {-1.46, -0.23, 0.97}, {0.14, 0.31, 0.12}, BOOKS, 0},
    {BALL, {-1.42, -0.12, 0.54}, {0.1, 0.1, 0.1}, PLAIN, MUSTARD},
    {POST, {-1.42, -0.82, 0.95}, {0.08, 0.08, 0.1}, BANDS, NAVY},
    {BALL, {-1.43, -0.75, 1.39}, {0.13, 0.13, 0.13}, PLAIN, LIGHT_TEAL},
    /* The lamp. */
    {POST, {-1.27, 1.25, 0.03}, {0.18, 0.18, 0.03}, PLAIN, NAVY},
    {POST, {-1.27, 1.25, 0.6}, {0.035, 0.035, 0.6}, PLAIN, NAVY},
    {POST, {-1.27, 1.25, 1.32}, {0.2, 0.2, 0.15}, PLAIN, 0xffdf8e},
    /* The plant. */
    {POST, {1.33, 1.0, 0.16}, {0.17, 0.17, 0.16}, BANDS, CORAL},
    {POST, {1.33, 1.0, 0.5}, {0.035, 0.035, 0.3}, PLAIN, WALNUT},
    {BALL, {1.33, 1.0, 0.92}, {0.23, 0.23, 0.23}, PLAIN, LEAF},
    {BALL, {1.31, 1.0, 1.22}, {0.15, 0.15, 0.15}, PLAIN, LIGHT_LEAF},
    /* A stool and two balls. */
    {POST, {-0.55, -1.05, 0.16}, {0.24, 0.24, 0.16}, PLAIN, MUSTARD},
    {BALL, {1.15, -0.05, 0.2}, {0.2, 0.2, 0.2}, BANDS, CORAL},
    {BALL, {0.35, -1.35, 0.11}, {0.11, 0.11, 0.11}, BANDS, NAVY},
};

/* ---- The true surface ---- */

static double solid_distance(const room_solid *solid, const double point[3]) {
  /* How far the point is beyond each bound: up to three pairs of faces, and the curved side. */
  double beyond[4], radial_squared = 0;
  int bounds = 0;
  for (int axis = 0; axis < 3; axis++) {
    const double offset = point[axis] - solid->center[axis];
    if (room_is_round(solid, axis))
      radial_squared += offset * offset;
    else
      beyond[bounds++] = fabs(offset) - solid->half[axis];
  }
  if (solid->shape != BOX) beyond[bounds++] = sqrt(radial_squared) - room_radius(solid);

  double outside_squared = 0, largest = -INFINITY;
  for (int i = 0; i < bounds; i++) {
    if (beyond[i] > 0) outside_squared += beyond[i] * beyond[i];
    if (beyond[i] > largest) largest = beyond[i];
  }
  return largest > 0 ? sqrt(outside_squared) : largest;
}

double room_distance(double x, double y, double z) {
  const double point[3] = {x, y, z};
  double nearest = INFINITY;
  for (int i = 0; i < ROOM_SOLID_COUNT; i++) {
    const double distance = solid_distance(&room_solids[i], point);
    if (distance < nearest) nearest = distance;
  }
  return nearest;
}

/* ---- Colours. They depend on the point alone, so every view agrees. ---- */

/* Which stripe of the given width holds a coordinate of the room. It is never negative. */
static unsigned stripe(double coordinate, double width) {
  return (unsigned)(int)(coordinate * (1 / width) + 1024);
}

/* `share` is out of 256. */
static uint32_t darken(uint32_t color, uint32_t share) {
  return ((color & 0xff00ffU) * share >> 8 & 0xff00ffU) |
         ((color & 0xff00U) * share >> 8 & 0xff00U);
}

static uint32_t planks(uint32_t color, double x, double y) {
  const unsigned row = stripe(y, 0.16);
  const unsigned plank = stripe(x + 0.37 * (row % 5), 0.9);
  return darken(color, 214 + (row * 5 + plank * 3) % 7 * 7);
}

static uint32_t rug(const room_solid *solid, const double offset[3]) {
  static const uint32_t rings[] = {CORAL, CORAL, CREAM, MUSTARD, CREAM, CREAM, CREAM,
                                   CORAL, CREAM, NAVY,  NAVY,    CREAM, CREAM};
  double squared = 0;
  for (int axis = 0; axis < 3; axis++)
    if (room_is_round(solid, axis)) squared += offset[axis] * offset[axis];
  return rings[(int)(sqrt(squared) / room_radius(solid) * 12)];
}

/* A sun behind two ranges of hills, in a frame. */
static uint32_t painting(const room_solid *solid, double x, double z) {
  if (fabs(x) > solid->half[0] - 0.04 || fabs(z) > solid->half[2] - 0.04) return solid->color;
  if (z < 0.02 - 0.55 * fabs(x + 0.22)) return NAVY;
  if (z < 0.05 - 0.6 * fabs(x - 0.2) || z < -0.17) return LIGHT_TEAL;
  if ((x + 0.02) * (x + 0.02) + (z - 0.08) * (z - 0.08) < 0.13 * 0.13) return CORAL;
  return 0xfbe3b0;
}

uint32_t room_paint(const room_solid *solid, const double point[3]) {
  static const uint32_t spines[] = {CORAL, CREAM, NAVY, MUSTARD, TEAL, CREAM, LEAF};
  const double offset[3] = {point[0] - solid->center[0], point[1] - solid->center[1],
                            point[2] - solid->center[2]};
  switch (solid->pattern) {
  case PLANKS: return planks(solid->color, point[0], point[1]);
  case WALLPAPER:
    if (point[2] < 0.1 || point[2] > 1.76) return CREAM;
    return darken(solid->color, stripe(point[0] + point[1], 0.12) % 2 ? 256 : 240);
  case RUG: return rug(solid, offset);
  case PAINTING: return painting(solid, offset[0], offset[2]);
  case BOOKS: return spines[stripe(point[1], 0.06) % 7];
  case BANDS: return stripe(offset[2] / solid->half[2] + 0.2, 0.4) % 2 ? CREAM : solid->color;
  case PLAIN: break;
  }
  return solid->color;
}
