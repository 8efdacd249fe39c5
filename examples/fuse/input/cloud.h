/* Point clouds in memory, and the files that hold them. */
#ifndef FUSE_CLOUD_H
#define FUSE_CLOUD_H

#include "frame.h"

enum { MAX_CLOUD_POINTS = 1 << 28 };

/** KITTI's float32 x, y, z and reflectance. */
frame_reader read_kitti_scan;

/** Reads calib.txt's Tr into a matrix of zeros. It takes the lidar's coordinates to those of the
 * left camera, whose poses KITTI gives. */
bool read_kitti_mount(const char *path, double mount[16], failure *why);

/** The vertices of a PLY file, as floats unless they are doubles, with any colours. The sensor is
 * at the origin, or at the view_px, view_py and view_pz of an element `camera`, as PCL writes it.
 */
frame_reader read_ply_cloud;

/** The comment by which the output of --points is told from a scan. */
#define SURFACE_POINTS_MARK "voxhash surface"

/** Whether the file's header announces faces, or has that comment. */
bool is_ply_surface(const char *path);

/** For points that are in the world's frame already: the pose only places the sensor. */
void leave_in_world(vh_scan *scan);

/** From the sensor to a point. Returns the length, or 0 if the point is ignored. */
double ray_of(const vh_scan *scan, size_t point, double ray[3]);

/** The smallest of 1, 2, 5, 10 and so on, times a power of ten, at which the points average three
 *  to a voxel, but within 1/250 to 1/10 of their usual range. 0 if there are none. */
double fitting_voxel_size(const vh_scan *scan);

#endif
