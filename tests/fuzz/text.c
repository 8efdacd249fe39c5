/* A libFuzzer target for the parsers of voxhash-fuse. Each input goes to all of them, and must be
 * refused with a message or give something sound. Configure as for load.c, and then:
 *
 *   cmake --build build-fuzz --target voxhash-fuzz-text
 *   mkdir build-fuzz/texts
 *   build-fuzz/bin/voxhash-fuzz-text -max_total_time=60 build-fuzz/texts tests/fuzz/text_seeds
 */
#include "input/arrays.h"
#include "input/cloud.h"
#include "input/folder.h"
#include "input/intrinsics.h"
#include "input/poses.h"
#include "job/values.h"
#include "recording/recording.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define REQUIRE(condition)                                                                         \
  ((condition) ? (void)0 : (fprintf(stderr, "not true: %s\n", #condition), abort()))

static char scratch[] = "/tmp/voxhash-fuzz-XXXXXX";

static bool try_pose(const char *path, failure *why) {
  double pose[16];
  return read_pose(path, pose, why);
}

static bool try_pose_list(const char *path, failure *why) {
  pose_list list;
  const bool ok = read_pose_list(path, &list, why);
  REQUIRE(!ok || list.count);
  if (ok && list.has_times) {
    const double longest_step = pose_list_sort(&list);
    for (size_t i = 0; i < list.count; i++) {
      double pose[16];
      REQUIRE(pose_list_at(&list, longest_step, list.poses[i].time, pose));
      pose_list_at(&list, longest_step, list.poses[i].time + 0.01, pose);
    }
  }
  free(list.poses);
  return ok;
}

static bool try_intrinsics(const char *path, failure *why) {
  sensor read = {.depth_units_per_m = 1};
  if (!read_intrinsics(path, &read, why)) return false;
  const vh_camera *camera = &read.camera;
  REQUIRE(camera->fx != 0 && camera->fy != 0 && isfinite(camera->fx) && isfinite(camera->cy));
  REQUIRE(camera->width >= 0 && camera->width <= VH_MAX_IMAGE_SIDE && read.depth_units_per_m > 0);
  return true;
}

static bool try_cloud(const char *path, failure *why) {
  decoded_frame decoded = {0};
  is_ply_surface(path);
  const bool ok = read_ply_cloud(&(listed_frame){.path = path}, &decoded, why);
  if (ok) {
    const double voxel_size_m = fitting_voxel_size(&decoded.scan);
    REQUIRE(voxel_size_m == 0 || (voxel_size_m >= 1e-6 && voxel_size_m <= 1e3));
    REQUIRE(decoded.scan.count * decoded.scan.point_stride_bytes == decoded.points.size);
  }
  decoded_frame_free(&decoded);
  return ok;
}

static bool try_mount(const char *path, failure *why) {
  double mount[16] = {0};
  const bool ok = read_kitti_mount(path, mount, why);
  REQUIRE(!ok || pose_is_finite(mount));
  return ok;
}

static bool try_array(const char *path, failure *why) {
  decoded_frame decoded = {0};
  const value_array *array = decoded.values;
  const bool ok = read_value_array(path, decoded.values, why);
  size_t bytes = array->element_bytes;
  for (int i = 0; ok && i < array->dims; i++) bytes *= array->shape[i];
  REQUIRE(!ok || (const uint8_t *)array->data + bytes <= array->file.bytes + array->file.size);
  decoded_frame_free(&decoded);
  return ok;
}

/* For a file that only a layout's reader parses. Nothing that it lists is opened. */
static bool try_folder(const char *path, failure *why) {
  (void)path;
  recording *source = recording_open(&(recording_options){.folder = scratch}, why);
  REQUIRE(!source || recording_frame_count(source));
  const bool ok = source != NULL;
  recording_close(source);
  return ok;
}

/* The input is in the scratch folder under each name in turn, and under the second name too. */
static const struct {
  bool (*parse)(const char *path, failure *why);
  const char *name, *second_name;
} parsers[] = {
    {try_pose, "pose.txt"},           {try_array, "features.npy"},
    {try_pose_list, "poses.txt"},     {try_intrinsics, "camera.txt"},
    {try_intrinsics, "camera.json"},  {try_cloud, "cloud.ply"},
    {try_mount, "calib.txt"},         {try_folder, "depth.txt", "rgb.txt"},
    {try_folder, "associations.txt"},
};

static void try_arguments_and_names(const uint8_t *data, size_t size) {
  char *text = calloc(size + 1, 1);
  memcpy(text, data, size);
  frame_range range;
  REQUIRE(!parse_frame_range(text, &range) || (range.step && range.first <= range.last));
  parse_intrinsics(text, &(vh_camera){0});
  REQUIRE(is_named(text, "*#*") == !isnan(number_in_name(text)));
  free(text);
}

static void remove_scratch(void) { rmdir(scratch); }

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size) {
  static bool has_scratch;
  if (!has_scratch) REQUIRE(mkdtemp(scratch) && !atexit(remove_scratch));
  has_scratch = true;

  char input[PATH_BYTES], path[PATH_BYTES], second[PATH_BYTES];
  failure why;
  REQUIRE(join_path(input, scratch, ".input", &why));
  FILE *file = fopen(input, "wb");
  REQUIRE(file && fwrite(data, 1, size, file) == size && fclose(file) == 0);
  for (size_t i = 0; i < sizeof parsers / sizeof *parsers; i++) {
    const char *second_name = parsers[i].second_name;
    REQUIRE(join_path(path, scratch, parsers[i].name, &why) && link(input, path) == 0);
    if (second_name) REQUIRE(join_path(second, scratch, second_name, &why) && !link(input, second));
    why.text[0] = 0;
    REQUIRE(parsers[i].parse(path, &why) || why.text[0]);
    unlink(path);
    if (second_name) unlink(second);
  }
  unlink(input);
  try_arguments_and_names(data, size);
  return 0;
}
