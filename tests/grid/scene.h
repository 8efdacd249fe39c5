/* Analytic scenes, and frames rendered from them in any of the formats that a grid takes. */
#ifndef TESTS_SCENE_H
#define TESTS_SCENE_H

#include "support/stage.h"

typedef struct vec {
  double x, y, z;
} vec;

static inline vec add_scaled(vec a, double s, vec b) {
  return (vec){a.x + s * b.x, a.y + s * b.y, a.z + s * b.z};
}
static inline vec minus(vec a, vec b) { return add_scaled(a, -1, b); }
static inline double dot(vec a, vec b) { return a.x * b.x + a.y * b.y + a.z * b.z; }
static inline double length(vec a) { return sqrt(dot(a, a)); }
static inline vec unit(vec a) { return add_scaled((vec){0, 0, 0}, 1 / length(a), a); }
static inline vec cross(vec a, vec b) {
  return (vec){a.y * b.z - a.z * b.y, a.z * b.x - a.x * b.z, a.x * b.y - a.y * b.x};
}

/* A ball or an endless rod about the centre, and a wall. Each is there if its fields are set. */
typedef struct scene {
  vec centre;
  double radius_m;
  vec rod_axis;    /* of unit length; zero for a ball */
  vec wall_normal; /* of unit length, toward free space */
  double wall_behind_m;
} scene;

/* A ball of 0.2 m before a tilted wall, to be seen from the side of -z. */
scene ball_and_wall(vec centre);
/* Varies smoothly with position, differently in each channel. */
double scene_color(const scene *s, vec point, int channel);
/* The part of `v` across the rod, or all of it for a ball. */
vec across_rod(const scene *s, vec v);

typedef struct pose {
  double m[16];
} pose;

/* From `target + offset`, with a roll that is aligned with no axis. */
pose looking_at(vec target, vec offset);
vec pose_apply(const double *world_from_camera, vec point);

vh_camera centred_camera(int width, int height, double focal_length);

typedef struct sensor {
  vh_camera camera;
  vh_depth_type depth_type;
  vh_color_type color_type;
  bool no_color;
  size_t depth_padding, color_padding; /* bytes after each row but the last */
  double units_per_m, max_depth_m;     /* 0 leaves the default */
  double noise_m;
  size_t percent_missing, percent_masked;
  vh_camera color_camera; /* if it has a width */
  vec color_offset;       /* if not zero, the colour camera is there, and turned a little */
} sensor;

/* The frame owns its pose and images, in host memory. */
vh_frame render(const scene *s, const sensor *with, pose from, uint64_t seed);
void frame_free(vh_frame *frame);

/* Pixels as the header defines them. The depth is 0 where there is no reading. */
double frame_depth_m(const vh_frame *frame, int u, int v);
const vh_camera *frame_color_camera(const vh_frame *frame);
uint8_t frame_color(const vh_frame *frame, int u, int v, int channel);

/* Exchanges the contents of two frames of one format, keeping their addresses. */
void frame_swap(vh_frame *a, vh_frame *b);
/* The same frame with its images, and maybe its pose, where the stage puts them. */
vh_frame frame_place(stage *s, const vh_frame *frame, bool pose_too);
/* Fuses a placed copy. A pose on the host is overwritten as soon as the call returns. */
void fuse_placed(vh_context *context, vh_grid *grid, const vh_frame *frame, placement where);

vh_grid *open_grid(vh_context *context, double voxel_size_m, vh_grid_options options);
vh_grid_stats stats_of(const vh_grid *grid);

#endif
