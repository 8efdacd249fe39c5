#include "building.h"

#include "room_render.h"

#include <math.h>

enum { LEG_FRAMES = 100 };
#define PITCH_M 4.5
#define RANGE_M 4.0

/* The floor of the two aisles along a room's open sides, a step below the room's own. */
static const room_solid aisles[] = {
    {BOX, {0.53, -2.19, -0.08}, {2.25, 0.59, 0.06}, PLANKS, 0xb9b4ab},
    {BOX, {2.19, 0.06, -0.08}, {0.59, 1.66, 0.06}, PLANKS, 0xb9b4ab},
};

static int column_count(int rooms) { return (int)ceil(sqrt(rooms)); }

/* Odd rows fill from the far end, as they are walked. */
static bool has_room(int rooms, int column, int row) {
  const int columns = column_count(rooms);
  if (column < 0 || column >= columns || row < 0 || row >= columns) return false;
  return row * columns + (row % 2 ? columns - 1 - column : column) < rooms;
}

size_t building_frame_count(int rooms) {
  return (size_t)(rooms + (rooms - 1) / column_count(rooms)) * LEG_FRAMES;
}

/* A leg joins two crossings of aisles, and begins and ends with the same gaze. */
void building_pose(int rooms, size_t frame, double world_from_camera[16]) {
  const int columns = column_count(rooms), leg = (int)(frame / LEG_FRAMES);
  const int row = leg / (columns + 1), step = leg % (columns + 1);
  const bool turning = step == columns;
  const double t = (double)(frame % LEG_FRAMES) / LEG_FRAMES;
  const double walked = turning ? columns : step + t;
  const double across = row % 2 ? columns - walked : walked, ahead = row + (turning ? t : 0);

  const double sway = room_wave(4 * t), pan = room_wave(t / 2) * room_wave(t / 2);
  const double eye[3] = {(across - 0.5) * PITCH_M - 0.06, ahead * PITCH_M - 2.0, 1.5 + 0.02 * sway};
  /* Between two rows, the rooms lie to one side. */
  const double side = row % 2 ? 1 : -1;
  const double gaze = turning ? 1.2 * side * pan : 0.9 * room_wave(t);
  const double target[3] = {eye[0] + gaze, eye[1] + 1, eye[2] - 0.45 - 0.2 * pan};
  room_look_at(eye, target, world_from_camera);
}

static int place(const room_solid *from, int count, int column, int row, placed_solid *to) {
  for (int s = 0; s < count; s++)
    to[s] = (placed_solid){&from[s], {column * PITCH_M, row * PITCH_M, 0}};
  return count;
}

/* The room nearest to the middle of the view and its eight neighbours hold all that is in range. */
void building_render(int rooms, const vh_camera *camera, const double world_from_camera[16],
                     uint16_t *depth_mm, uint8_t *rgb) {
  int middle[2];
  for (size_t axis = 0; axis < 2; axis++) {
    const double *row = &world_from_camera[4 * axis];
    const double at = (row[3] + 0.8 * RANGE_M * row[2]) / PITCH_M;
    middle[axis] = (int)floor(fmin(fmax(at, -BUILDING_MAX_ROOMS), BUILDING_MAX_ROOMS) + 0.5);
  }
  placed_solid solids[MAX_PLACED_SOLIDS];
  int count = 0;
  for (int row = middle[1] - 1; row <= middle[1] + 1; row++)
    for (int column = middle[0] - 1; column <= middle[0] + 1; column++) {
      if (!has_room(rooms, column, row)) continue;
      count += place(room_solids, ROOM_SOLID_COUNT, column, row, solids + count);
      count += place(aisles, sizeof aisles / sizeof *aisles, column, row, solids + count);
    }
  const room_view view = {camera, world_from_camera, RANGE_M};
  room_render_solids(solids, count, &view, depth_mm, rgb);
}
