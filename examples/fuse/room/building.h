/* A walk through a synthetic building of any size.
 *
 * Copies of the room of room.h stand in a square, 4.5 m apart, with aisles between them. The camera
 * passes them row by row at a walking pace, 1.35 m/s at 30 frames a second, and pans across each.
 * Poses and images have the same bits on every machine. */
#ifndef FUSE_BUILDING_H
#define FUSE_BUILDING_H

#include <voxhash/grid.h>

#define BUILDING_MAX_ROOMS 10000

/** 100 frames for each room, and 100 for each turn into the next row. */
size_t building_frame_count(int rooms);

void building_pose(int rooms, size_t frame, double world_from_camera[16]);

/** As room_render, for a sensor that reaches 4 m, from any pose outside the furniture. Use
 *  room_camera, or one with no wider a view. */
void building_render(int rooms, const vh_camera *camera, const double world_from_camera[16],
                     uint16_t *depth_mm, uint8_t *rgb);

#endif
