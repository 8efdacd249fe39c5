#include "intrinsics.h"

#include "text_file.h"

#include <json-c/json.h>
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

/* ---- JSON ---- */

/* NaN for anything else. */
static double number_of(const json_object *value) {
  const json_type type = json_object_get_type(value);
  return type == json_type_int || type == json_type_double ? json_object_get_double(value) : NAN;
}

static const json_object *value_at(const json_object *object, const char *key,
                                   const char *other_key) {
  const json_object *value = json_object_object_get(object, key);
  return value ? value : json_object_object_get(object, other_key);
}

static double number_at(const json_object *object, const char *key, const char *other_key) {
  return number_of(value_at(object, key, other_key));
}

static bool from_json_matrix(const json_object *array, vh_camera *camera) {
  double k[9];
  if (!json_object_is_type(array, json_type_array) || json_object_array_length(array) != 9)
    return false;
  for (size_t i = 0; i < 9; i++) k[i] = number_of(json_object_array_get_idx(array, i));
  return from_matrix(k, 3, 1, camera) || from_matrix(k, 1, 3, camera); /* Open3D's is by columns */
}

static bool from_json(const json_object *root, const char *path, sensor *into, failure *why) {
  const json_object *inner = json_object_object_get(root, "camera");
  if (json_object_is_type(inner, json_type_object)) root = inner;
  vh_camera *camera = &into->camera;
  if (!from_json_matrix(json_object_object_get(root, "intrinsic_matrix"), camera) &&
      !make_camera(number_at(root, "fx", "fl_x"), number_at(root, "fy", "fl_y"),
                   number_at(root, "cx", "ppx"), number_at(root, "cy", "ppy"), camera))
    return FAIL(
        why, "%s: has neither a camera's intrinsic_matrix of nine numbers, nor fx, fy, cx and cy",
        path);

  const double width = number_at(root, "width", "w"), height = number_at(root, "height", "h");
  if (width > VH_MAX_IMAGE_SIDE || height > VH_MAX_IMAGE_SIDE)
    return FAIL(why, "%s: is for %g x %g pixels, and the limit is %d a side", path, width, height,
                VH_MAX_IMAGE_SIDE);
  if (width >= 1 && height >= 1) camera->width = (int)width, camera->height = (int)height;

  const double scale = number_at(root, "depth_scale", "scale");
  if (!value_at(root, "depth_scale", "scale")) return true;
  if (!isfinite(scale) || scale <= 0)
    return FAIL(why, "%s: the depth scale is not a positive number", path);
  /* Open3D gives units in a metre, and librealsense metres in a unit. */
  into->depth_units_per_m = scale < 1 ? 1 / scale : scale;
  return true;
}

static bool read_json_camera(const char *path, sensor *into, failure *why) {
  text_file text;
  json_object *root = NULL;
  bool ok = text_open(&text, path, why);
  if (ok) {
    enum json_tokener_error error = json_tokener_success;
    root = json_tokener_parse_verbose(text.at, &error);
    ok = error == json_tokener_success
             ? from_json(root, path, into, why)
             : FAIL(why, "%s: is not sound JSON: %s", path, json_tokener_error_desc(error));
  }
  json_object_put(root);
  text_close(&text);
  return ok;
}

bool read_intrinsics(const char *path, sensor *into, failure *why) {
  sensor changed = *into;
  changed.origin = path;
  const bool ok = has_suffix(path, ".json") ? read_json_camera(path, &changed, why)
                                            : read_text_camera(path, &changed.camera, why);
  if (ok) *into = changed;
  return ok;
}
