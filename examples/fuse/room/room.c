/* The room's camera and its tour. */
#include "room.h"

#include "room_render.h"

#include <math.h>

vh_camera room_camera(int width, int height) {
  const double focal = 0.75 * width;
  return (vh_camera){width, height, focal, focal, (width - 1) / 2.0, (height - 1) / 2.0};
}

void room_pose(double phase, double world_from_camera[16]) {
  /* The eye swings along the two open sides, rising and sinking, while the gaze wanders. It follows
   * the gaze toward the far corner, to bring that within the default depth range. */
  const double swing = room_wave(phase), aside = swing * swing;
  const double gaze = 0.25 * room_wave(3 * phase + 0.5), reach = 0.6 * room_wave(5 * phase + 0.25);
  const double back = (1.7 + 1.5 * reach) * (1 - aside) + 0.7 * aside;
  const double eye[3] = {1.85 * swing + back, 1.85 * swing - back,
                         1.75 + 0.9 * room_wave(6 * phase + 0.1)};
  const double target[3] = {gaze + reach, gaze - reach, 0.4 + 0.35 * room_wave(7 * phase)};
  room_look_at(eye, target, world_from_camera);
}

void room_render(const vh_camera *camera, const double world_from_camera[16], uint16_t *depth_mm,
                 uint8_t *rgb) {
  placed_solid solids[ROOM_SOLID_COUNT];
  for (int s = 0; s < ROOM_SOLID_COUNT; s++) solids[s] = (placed_solid){.solid = &room_solids[s]};
  const room_view view = {camera, world_from_camera, 65}; /* the most that 16 bits of mm hold */
  room_render_solids(solids, ROOM_SOLID_COUNT, &view, depth_mm, rgb);
}
