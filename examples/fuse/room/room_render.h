/* The ray caster and camera moves that the room and the building share. */
#ifndef FUSE_ROOM_RENDER_H
#define FUSE_ROOM_RENDER_H

#include "room_scene.h"

#include <voxhash/grid.h>

/** Two parabolas that stand in for a sine of period 1, since libm's differs between machines. */
double room_wave(double turns);

/** An upright camera, with z up. It must not look straight up or down. */
void room_look_at(const double eye[3], const double target[3], double world_from_camera[16]);

typedef struct placed_solid {
  const room_solid *solid;
  double at[3]; /**< the origin of its room */
} placed_solid;

#define MAX_PLACED_SOLIDS 512

typedef struct room_view {
  const vh_camera *camera;
  const double *world_from_camera;
  double range_m; /**< nothing deeper is seen; at most 65 */
} room_view;

/** As room_render, of up to MAX_PLACED_SOLIDS solids. */
void room_render_solids(const placed_solid *solids, int count, const room_view *view,
                        uint16_t *depth_mm, uint8_t *rgb);

#endif
