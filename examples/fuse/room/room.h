/* A synthetic furnished room whose true surface is known.
 *
 * It is a floor of 3.2 m x 3.2 m around the origin, with z up, and two walls. Only exactly rounded
 * operations are used, so poses and images have the same bits on every machine. */
#ifndef FUSE_ROOM_H
#define FUSE_ROOM_H

#include <voxhash/grid.h>

/** The built-in recording has this many frames: frame i is at phase i / ROOM_FRAME_COUNT. */
#define ROOM_FRAME_COUNT 60

/** A camera with the same field of view at any size. The built-in recording's is 640 x 480. */
vh_camera room_camera(int width, int height);

/** The pose on a smooth tour of the room, which closes as `phase` goes from 0 to 1. */
void room_pose(double phase, double world_from_camera[16]);

/** Renders packed images from any pose outside the furniture. Where a ray meets nothing, both are
 * 0.
 *
 *  @param rgb  out, three bytes a pixel; may be NULL
 */
void room_render(const vh_camera *camera, const double world_from_camera[16], uint16_t *depth_mm,
                 uint8_t *rgb);

/** Metres from a point to the nearest surface, negative inside a solid. It is exact, except inside
 *  solids that touch, where it may be too small in magnitude. */
double room_distance(double x, double y, double z);

#endif
