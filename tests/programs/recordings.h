/* Small recordings of the synthetic room in every RGB-D layout, made in the folder "in". */
#ifndef TESTS_PROGRAMS_RECORDINGS_H
#define TESTS_PROGRAMS_RECORDINGS_H

#include <voxhash/grid.h>

/** Frame i is at phase i / STEPS_A_TOUR of the room's tour, near enough to the next to track. */
enum { FRAMES = 4, STEPS_A_TOUR = 100 };

/** The samples' camera, as --intrinsics takes it. */
const char *sample_intrinsics(void);

/** Writes a frame's depth as PNG and its colour as PNG or JPEG. Either path may be NULL. A negative
 *  fy gives the image of a positive one, upside down. */
void write_view(vh_camera camera, const double pose[16], double units_per_m, const char *depth_path,
                const char *color_path);

/** Appends to a text file. */
__attribute__((format(printf, 2, 3))) void append(const char *path, const char *pattern, ...);

typedef enum pose_form {
  ROWS_4X4,
  ROWS_3X4,
  LINE_4X4,
  LINE_3X4,
  REDWOOD_LOG,
  QUATERNION,
  TIMED_QUATERNION,
  POSE_FORMS
} pose_form;

void frame_pose(double frame, double pose[16]);
void append_pose(const char *path, pose_form form, double time, const double pose[16]);

/** Writes the poses of frames 0 to count - 1, or their inverses. */
void write_poses(const char *path, pose_form form, int count, bool inverted);

/* Those whose layout fixes the camera are 640 x 480, and the others of the samples' size. */
void write_seven_scenes(void);
void write_redwood(void);
void write_replica(void);
void write_scannet(void);
void write_tum(void);
void write_icl_nuim(void);

/** In no layout: in/z/ has depth, in/pictures/ colour, and in/path.txt the poses. */
void write_loose(void);

/** TUM's frames are at these times, and their colour 10 ms earlier. */
double tum_time(double frame);

/** Expects "out.ply" to be of the room: on its surface, of its colours, and of some extent. */
void expect_room(void);

#endif
