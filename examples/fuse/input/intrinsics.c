#include "intrinsics.h"

#include "text_file.h"

#include <math.h>

static bool make_camera(double fx, double fy, double cx, double cy, vh_camera *camera) {
  if (!isfinite(fx + fy + cx + cy) || fx == 0 || fy == 0) return false;
  *camera = (vh_camera){.fx = fx, .fy = fy, .cx = cx, .cy = cy};
  return true;
}

bool parse_intrinsics(const char *text, vh_camera *camera) {
  text_file line = {.path = text, .at = text};
  double k[4];
  int count = 0;
  failure ignored;
  return text_numbers(&line, k, 4, &count, &ignored) && count == 4 &&
         make_camera(k[0], k[1], k[2], k[3], camera);
}

/* `k` has `across` between the numbers of a row, and `down` between those of a column. */
static bool from_matrix(const double *k, size_t across, size_t down, vh_camera *camera) {
  return k[across] == 0 && k[down] == 0 && k[2 * down] == 0 && k[2 * down + across] == 0 &&
         k[2 * down + 2 * across] == 1 &&
         make_camera(k[0], k[down + across], k[2 * across], k[down + 2 * across], camera);
}

static bool read_text_camera(const char *path, vh_camera *camera, failure *why) {
  double k[16];
  int count = 0;
  if (!read_numbers(path, k, 16, &count, why)) return false;
  if (count != 4 && count != 9 && count != 12 && count != 16)
    return FAIL(why, "%s: holds %d numbers, not a 3 x 3 or 4 x 4 camera matrix or fx fy cx cy%s",
                path, count, count > 9 ? DECIMAL_COMMA_HINT : "");
  if (count == 4)
    return make_camera(k[0], k[1], k[2], k[3], camera) ||
           FAIL(why, "%s: fx fy cx cy must be finite, and fx and fy not 0", path);
  return from_matrix(k, 1, count == 9 ? 3 : 4, camera) ||
         FAIL(why, "%s: is not a camera matrix with the rows fx 0 cx, 0 fy cy and 0 0 1", path);
}

bool read_intrinsics(const char *path, sensor *into, failure *why) {
  if (!read_text_camera(path, &into->camera, why)) return false;
  into->origin = path;
  return true;
}
