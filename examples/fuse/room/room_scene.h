/* What the room is made of, for its renderer. */
#ifndef FUSE_ROOM_SCENE_H
#define FUSE_ROOM_SCENE_H

#include <stdint.h>

/** The value has a bit for each axis across which the solid is round. */
typedef enum room_shape { BOX = 0, ROLL_Y = 5, ROLL_X = 6, POST = 3, BALL = 7 } room_shape;

typedef enum room_pattern { PLAIN, PLANKS, WALLPAPER, RUG, PAINTING, BOOKS, BANDS } room_pattern;

/** A shape that fills its axis-aligned box, whose sides along the round axes are equal. */
typedef struct room_solid {
  room_shape shape;
  double center[3], half[3];
  room_pattern pattern;
  uint32_t color; /**< 0xRRGGBB */
} room_solid;

#define ROOM_SOLID_COUNT 42
extern const room_solid room_solids[ROOM_SOLID_COUNT];

static inline int room_is_round(const room_solid *solid, int axis) {
  return (int)solid->shape >> axis & 1;
}

/** Of a solid that is not a box. */
static inline double room_radius(const room_solid *solid) {
  return solid->half[room_is_round(solid, 0) ? 0 : 1];
}

/** The colour, as 0xRRGGBB, at a point on the solid's surface. */
uint32_t room_paint(const room_solid *solid, const double point[3]);

#endif
