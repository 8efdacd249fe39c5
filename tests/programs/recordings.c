#include "recordings.h"

#include "files.h"
#include "room/room.h"
#include "samples.h"

#include <criterion/criterion.h>
#include <math.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static vh_camera small_camera(void) { return room_camera(SAMPLE_WIDTH, SAMPLE_HEIGHT); }

const char *sample_intrinsics(void) {
  const vh_camera camera = small_camera();
  return format("%.17g,%.17g,%.17g,%.17g", camera.fx, camera.fy, camera.cx, camera.cy);
}

/* ---- Images ---- */

static void flip_rows(void *pixels, size_t row_bytes, size_t rows) {
  for (size_t i = 0; i < rows / 2 * row_bytes; i++) {
    uint8_t *top = (uint8_t *)pixels + i,
            *bottom = top + (rows - 1 - i / row_bytes * 2) * row_bytes;
    const uint8_t kept = *top;
    *top = *bottom, *bottom = kept;
  }
}

void write_view(vh_camera camera, const double pose[16], double units_per_m, const char *depth_path,
                const char *color_path) {
  const size_t width = camera.width, pixels = width * camera.height;
  uint16_t *depth = malloc(2 * pixels);
  uint8_t *rgb = malloc(3 * pixels);
  cr_assert(depth && rgb);
  const bool is_flipped = camera.fy < 0;
  if (is_flipped) camera.fy = -camera.fy, camera.cy = camera.height - 1 - camera.cy;
  room_render(&camera, pose, depth, rgb);
  for (size_t i = 0; i < pixels; i++) depth[i] = (uint16_t)lround(depth[i] * units_per_m / 1000);
  if (is_flipped)
    flip_rows(depth, 2 * width, camera.height), flip_rows(rgb, 3 * width, camera.height);
  if (depth_path) write_png(depth_path, camera.width, camera.height, PNG_FORMAT_LINEAR_Y, depth);
  if (color_path && strstr(color_path, ".jpg"))
    write_sized_jpeg(color_path, camera.width, camera.height, rgb);
  else if (color_path)
    write_png(color_path, camera.width, camera.height, PNG_FORMAT_RGB, rgb);
  free(depth), free(rgb);
}

static void write_frame(vh_camera camera, int frame, double units_per_m, const char *depth_path,
                        const char *color_path) {
  double pose[16];
  frame_pose(frame, pose);
  write_view(camera, pose, units_per_m, depth_path, color_path);
}

/* ---- Poses ---- */

void append(const char *path, const char *pattern, ...) {
  FILE *file = fopen(path, "a");
  cr_assert(file, "cannot write %s", path);
  va_list arguments;
  va_start(arguments, pattern);
  vfprintf(file, pattern, arguments);
  va_end(arguments);
  fclose(file);
}

void frame_pose(double frame, double pose[16]) { room_pose(frame / STEPS_A_TOUR, pose); }

/* The row of q q' with the largest diagonal is a multiple of q. It is left 5% too long. */
static void append_quaternion(const char *path, const double m[16]) {
  const double products[4][4] = {{1 + m[0] - m[5] - m[10], m[1] + m[4], m[2] + m[8], m[9] - m[6]},
                                 {m[1] + m[4], 1 - m[0] + m[5] - m[10], m[6] + m[9], m[2] - m[8]},
                                 {m[2] + m[8], m[6] + m[9], 1 - m[0] - m[5] + m[10], m[4] - m[1]},
                                 {m[9] - m[6], m[2] - m[8], m[4] - m[1], 1 + m[0] + m[5] + m[10]}};
  int row = 0;
  for (int i = 1; i < 4; i++)
    if (products[i][i] > products[row][row]) row = i;
  const double *q = products[row], sign = (long)(1000 * m[3]) % 2 ? -1 : 1; /* either is right */
  const double scale = sign * 1.05 / (2 * sqrt(q[row]));
  append(path, "%.17g %.17g %.17g %.17g %.17g %.17g %.17g\n", m[3], m[7], m[11], scale * q[0],
         scale * q[1], scale * q[2], scale * q[3]);
}

void append_pose(const char *path, pose_form form, double time, const double pose[16]) {
  if (form == TIMED_QUATERNION) append(path, "%.6f ", time);
  if (form == REDWOOD_LOG) append(path, "%.0f\t%.0f\t%.0f\n", time, time, time + 1);
  if (form == QUATERNION || form == TIMED_QUATERNION) {
    append_quaternion(path, pose);
    return;
  }
  const int count = form == ROWS_3X4 || form == LINE_3X4 ? 12 : 16;
  const int width = form == LINE_4X4 || form == LINE_3X4 ? count : 4;
  for (int i = 0; i < count; i++) append(path, "%.17g%c", pose[i], (i + 1) % width ? ' ' : '\n');
}

void write_poses(const char *path, pose_form form, int count, bool inverted) {
  write_text(path, "");
  for (int frame = 0; frame < count; frame++) {
    double pose[16], inverse[16] = {[15] = 1};
    frame_pose(frame, pose);
    for (int i = 0; i < 3; i++) {
      for (int j = 0; j < 3; j++) {
        inverse[4 * i + j] = pose[4 * j + i];
        inverse[4 * i + 3] -= pose[4 * j + i] * pose[4 * j + 3];
      }
    }
    append_pose(path, form, frame, inverted ? inverse : pose);
  }
}

static void append_frame_pose(const char *path, pose_form form, double time, double frame) {
  double pose[16];
  frame_pose(frame, pose);
  append_pose(path, form, time, pose);
}

/* ---- Layouts ---- */

static void make_folders(const char *first, const char *second) {
  make_folder("in");
  make_folder(first);
  make_folder(second);
}

void write_seven_scenes(void) {
  const vh_camera camera = small_camera();
  make_folder("in");
  append("in/camera-intrinsics.txt", "%.17g 0 %.17g\n0 %.17g %.17g\n0 0 1\n", camera.fx, camera.cx,
         camera.fy, camera.cy);
  for (int i = 0; i < FRAMES; i++) {
    write_frame(camera, i, 1000, frame_path("in", i, "depth.png"),
                frame_path("in", i, "color.png"));
    append_frame_pose(frame_path("in", i, "pose.txt"), ROWS_4X4, i, i);
  }
}

void write_loose(void) {
  make_folders("in/z", "in/pictures");
  for (int i = 0; i < FRAMES; i++) /* across a change in the number of digits */
    write_frame(small_camera(), i, 1000, format("in/z/d %d.png", 8 + i),
                format("in/pictures/caf\xc3\xa9_%d.PNG", 98 + i));
  write_poses("in/path.txt", ROWS_4X4, FRAMES, false);
}

void write_redwood(void) {
  const vh_camera camera = small_camera();
  make_folders("in/depth", "in/color");
  append("in/sensor.json",
         "{\n\"width\": %d,\n\"height\": %d,\n"
         "\"intrinsic_matrix\": [%.17g, 0, 0, 0, %.17g, 0, %.17g, %.17g, 1]\n}\n",
         camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy);
  write_text("in/config.json", "{\"name\": \"not a camera\"}");
  for (int i = 0; i < FRAMES; i++)
    write_frame(camera, i, 1000, format("in/depth/%05d.png", i + 1),
                format("in/color/%05d.png", i + 1));
  write_poses("in/trajectory.log", REDWOOD_LOG, FRAMES, false);
}

void write_replica(void) {
  const vh_camera camera = small_camera();
  make_folders("in/office0", "in/office0/results");
  append("in/cam_params.json",
         "{\"camera\": {\"w\": %d, \"h\": %d, \"fx\": %.17g, \"fy\": %.17g, \"cx\": %.17g, "
         "\"cy\": %.17g, \"scale\": 6553.5}}\n",
         camera.width, camera.height, camera.fx, camera.fy, camera.cx, camera.cy);
  for (int i = 0; i < FRAMES; i++)
    write_frame(camera, i, 6553.5, format("in/office0/results/depth%06d.png", i),
                format("in/office0/results/frame%06d.jpg", i));
  write_poses("in/office0/traj.txt", LINE_4X4, FRAMES, false);
}

/* The colour camera has another size and field of view, and sits 0.2 m to the right. */
void write_scannet(void) {
  const vh_camera cameras[2] = {small_camera(), {200, 140, 110, 112, 103, 66}};
  make_folders("in/depth", "in/color");
  make_folder("in/pose");
  make_folder("in/intrinsic");
  for (int i = 0; i < 2; i++)
    append(format("in/intrinsic/intrinsic_%s.txt", i ? "color" : "depth"),
           "%.17g 0 %.17g 0\n0 %.17g %.17g 0\n0 0 1 0\n0 0 0 1\n", cameras[i].fx, cameras[i].cx,
           cameras[i].fy, cameras[i].cy);
  write_text("in/intrinsic/extrinsic_color.txt", IDENTITY_POSE);
  write_text("in/intrinsic/extrinsic_depth.txt", "1 0 0 -0.2\n0 1 0 0\n0 0 1 0\n0 0 0 1\n");
  for (int i = 0; i < FRAMES; i++) {
    double pose[16];
    frame_pose(i, pose);
    append_pose(format("in/pose/%d.txt", 8 + i), ROWS_4X4, i, pose);
    write_view(cameras[0], pose, 1000, format("in/depth/%d.png", 8 + i), NULL);
    for (int row = 0; row < 12; row += 4) pose[row + 3] += 0.2 * pose[row];
    write_view(cameras[1], pose, 1000, NULL, format("in/color/%d.jpg", 8 + i));
  }
}

double tum_time(double frame) { return 1311868164.363181 + frame / 8; }

/* No pose is at a frame's time, and the nearest is several centimetres away. */
void write_tum(void) {
  make_folders("in/depth", "in/rgb");
  write_text("in/depth.txt", "# depth maps\n# file: 'rgbd_dataset_freiburg2_desk.bag'\n");
  for (int i = 0; i < FRAMES; i++) {
    const double time = tum_time(i), color_time = time - 0.01;
    write_frame((vh_camera){640, 480, 520.9, 521, 325.1, 249.7}, i, 5000,
                format("in/depth/%.6f.png", time), format("in/rgb/%.6f.jpg", color_time));
    append("in/depth.txt", "%.6f depth/%.6f.png\n", time, time);
    append("in/rgb.txt", "%.6f rgb/%.6f.jpg\n", color_time, color_time);
  }
  for (int i = 0; i < 2 * FRAMES; i++)
    append_frame_pose("in/groundtruth.txt", TIMED_QUATERNION, tum_time(i / 2. - 0.2), i / 2. - 0.2);
}

void write_icl_nuim(void) {
  make_folders("in/depth", "in/rgb");
  for (int i = 0; i < FRAMES; i++) {
    write_frame((vh_camera){640, 480, 481.2, -480, 319.5, 239.5}, i, 5000,
                format("in/depth/%d.png", i), format("in/rgb/%d.jpg", i));
    append("in/associations.txt", "%d ./depth/%d.png %d ./rgb/%d.jpg\n", i, i, i, i);
    if (i) append_frame_pose("in/livingRoom0.gt.freiburg", TIMED_QUATERNION, i, i);
  }
}

/* ---- The truth ---- */

/* The room as seen from just in front of the vertex has the vertex's colour, but for the lighting
 * and at edges. */
static bool has_true_color(const struct ply_vertex *vertex) {
  double pose[16];
  frame_pose(1.5, pose);
  double seen[3] = {0};
  for (int i = 0; i < 9; i++)
    seen[i / 3] += pose[i % 3 * 4 + i / 3] * (vertex->position[i % 3] - pose[i % 3 * 4 + 3]);
  const vh_camera ray = {1, 1, 1, 1, -seen[0] / seen[2], -seen[1] / seen[2]};
  uint16_t depth = 0;
  uint8_t rgb[3];
  room_render(&ray, pose, &depth, rgb);
  int difference = 0;
  for (int i = 0; i < 3; i++) difference += abs(rgb[i] - vertex->color[i]);
  return difference < 45;
}

void expect_room(void) {
  const ply_mesh mesh = read_ply("out.ply");
  cr_assert(mesh.has_color && mesh.vertex_count > 3000, "%zu vertices", mesh.vertex_count);
  size_t close = 0, colored = 0;
  for (size_t i = 0; i < mesh.vertex_count; i++) {
    const float *p = mesh.vertices[i].position;
    close += fabs(room_distance(p[0], p[1], p[2])) < 0.008;
    colored += has_true_color(&mesh.vertices[i]);
  }
  cr_expect_gt(100 * close, 60 * mesh.vertex_count, "%zu of %zu", close, mesh.vertex_count);
  cr_expect_gt(100 * colored, 72 * mesh.vertex_count, "%zu of %zu", colored, mesh.vertex_count);
  free(mesh.vertices);
}
