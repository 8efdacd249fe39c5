#include "cloud.h"

#include "poses.h"
#include "text_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

bool read_kitti_scan(const listed_frame *listed, decoded_frame *decoded, failure *why) {
  const size_t stride = sizeof(float[4]);
  byte_array *points = &decoded->points;
  if (!read_bytes(listed->path, VH_MAX_SCAN_POINTS * stride, points, why)) return false;
  decoded->scan.points = points->bytes;
  decoded->scan.count = points->size / stride;
  decoded->scan.point_stride_bytes = stride;
  return points->size % stride == 0 ||
         FAIL(why,
              "%s: is cut or of another kind: its %zu bytes are no whole number of points of "
              "four floats",
              listed->path, points->size);
}

bool read_kitti_mount(const char *path, double mount[16], failure *why) {
  text_file text;
  bool ok = text_open(&text, path, why), is_found = false;
  while (ok && !is_found && text_next_line(&text))
    is_found = text_take_word(&text, "Tr:") || text_take_word(&text, "Tr");
  int count = 0;
  ok = ok && (is_found || FAIL(why,
                               "%s: has no line \"Tr:\", which places the lidar; use the file of "
                               "data_odometry_calib.zip, not that of the images' archives",
                               path));
  ok = ok && text_numbers(&text, mount, 12, &count, why);
  mount[15] = 1;
  ok = ok && ((count == 12 && pose_is_finite(mount)) ||
              FAIL(why, "%s: line %d: Tr needs 12 finite numbers", path, text.line));
  text_close(&text);
  return ok;
}

void leave_in_world(vh_scan *scan) {
  for (size_t a = 0; a < 3; a++) scan->origin_m[a] = scan->world_from_scan[4 * a + 3];
  scan->world_from_scan = NULL;
}

double ray_of(const vh_scan *scan, size_t point, double ray[3]) {
  const void *record = (const char *)scan->points + point * scan->point_stride_bytes;
  double square = 0;
  for (int a = 0; a < 3; a++) {
    const bool is_double = scan->point_type == VH_POINT_FLOAT64;
    ray[a] =
        (is_double ? ((const double *)record)[a] : ((const float *)record)[a]) - scan->origin_m[a];
    square += ray[a] * ray[a];
  }
  return isfinite(square) && square >= scan->min_range_m * scan->min_range_m ? sqrt(square) : 0;
}

/* ---- A voxel size to suit a cloud ---- */

enum { POINTS_PER_VOXEL = 3, BITS_PER_POINT = 16, FINEST_STEP = 0, COARSEST_STEP = 27 };

static double size_at(int step) {
  static const double firsts[] = {1, 2, 5};
  double size = firsts[step % 3];
  for (int i = 0; i < step / 3; i++) size *= 10;
  return size / 1e6;
}

/* Nearly: voxels that share a bit count once. */
static size_t count_voxels(const vh_scan *scan, double size_m, uint8_t *bits, size_t bytes) {
  size_t count = 0;
  memset(bits, 0, bytes);
  for (size_t i = 0; i < scan->count; i++) {
    double ray[3];
    const double range = ray_of(scan, i, ray);
    if (range == 0 || range > VH_MAX_SCAN_RANGE_VOXELS * size_m) continue;
    uint64_t hash = 0;
    for (int a = 0; a < 3; a++) {
      hash =
          (hash + (uint64_t)(ray[a] / size_m + VH_MAX_SCAN_RANGE_VOXELS + 1)) * 0x9e3779b97f4a7c15u;
      hash ^= hash >> 29;
    }
    uint8_t *byte = &bits[(hash >> 32) * bytes >> 32];
    count += !(*byte >> hash % 8 & 1);
    *byte |= (uint8_t)(1 << hash % 8);
  }
  return count;
}

double fitting_voxel_size(const vh_scan *scan) {
  double ray[3], octaves = 0;
  size_t count = 0;
  for (size_t i = 0; i < scan->count; i++) {
    int exponent = 0;
    const double fraction = frexp(ray_of(scan, i, ray), &exponent);
    if (fraction != 0) count++, octaves += exponent + 2 * fraction - 2;
  }
  if (!count) return 0;
  /* About the geometric mean, which strays do not move, in operations that are exact. */
  const double mean = octaves / (double)count;
  const double usual_m = ldexp(1 + mean - floor(mean), (int)floor(mean));
  int step = FINEST_STEP;
  while (step < COARSEST_STEP && size_at(step) < usual_m / 250) step++;
  const size_t bytes = scan->count * BITS_PER_POINT / 8;
  uint8_t *bits = malloc(bytes);
  while (step < COARSEST_STEP && size_at(step + 1) <= usual_m / 10 && bits &&
         POINTS_PER_VOXEL * count_voxels(scan, size_at(step), bits, bytes) > count)
    step++;
  free(bits);
  return size_at(step);
}
