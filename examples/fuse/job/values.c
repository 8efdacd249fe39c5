#include "values.h"

#include "base/system.h"
#include "input/intrinsics.h"
#include "room/building.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

bool parse_path(const char *text, void *field) {
  *(const char **)field = text;
  return *text != 0;
}

bool parse_png_path(const char *text, void *field) {
  return parse_path(text, field) && (!strchr(base_name(text), '.') || has_suffix(text, ".png"));
}

bool parse_positive(const char *text, void *field) {
  char *end = NULL;
  const double value = *(double *)field = strtod(text, &end);
  return !*end && isfinite(value) && value > 0;
}

bool parse_voxel_size(const char *text, void *field) {
  return parse_positive(text, field) && *(double *)field >= 1e-6 && *(double *)field <= 1e3;
}

/* K, M, G and T are powers of 1024, in either case, and may be followed by B or iB. */
bool parse_byte_count(const char *text, void *field) {
  static const char units[] = "KMGT";
  char *end = NULL;
  double bytes = strtod(text, &end);
  const char *unit = *end ? strchr(units, toupper((unsigned char)*end)) : NULL;
  if (unit) bytes = ldexp(bytes, 10 * (int)(unit - units + 1)), end += end[1] == 'i' ? 2 : 1;
  if (toupper((unsigned char)*end) == 'B') end++;
  if (*end || !(bytes >= 1 && bytes < (double)SIZE_MAX)) return false;
  *(size_t *)field = (size_t)bytes;
  return true;
}

static bool parse_count(const char *text, int least, int most, int *count) {
  char *end = NULL;
  const long long value = strtoll(text, &end, 10);
  if (!isdigit((unsigned char)*text) || *end || value < least || value > most) return false;
  *count = (int)value;
  return true;
}

bool parse_sample_count(const char *text, void *field) {
  return parse_count(text, 1, 65535, field);
}

bool parse_weight_cap(const char *text, void *field) { return parse_count(text, 2, 65535, field); }

bool parse_class_count(const char *text, void *field) {
  return parse_count(text, 1, VH_MAX_CHANNEL_SIZE, field);
}

bool parse_cell_side(const char *text, void *field) {
  return parse_count(text, 1, 4, field) && *(int *)field != 3;
}

bool parse_room_count(const char *text, void *field) {
  return parse_count(text, 1, BUILDING_MAX_ROOMS, field);
}

/* What is meant as numbers must be four of them, and is not looked for as a file. */
bool parse_camera(const char *text, void *field) {
  const bool seems_numbers = !text[strspn(text, "0123456789.+- ")] ||
                             (strchr(text, ',') && strchr("0123456789.+-", *text));
  return parse_path(text, field) &&
         (!seems_numbers || parse_intrinsics(text, &(vh_camera){0}) || path_exists(text));
}

bool parse_frame_range(const char *text, void *field) {
  size_t parts[3] = {0, INT_MAX, 1};
  if (!*text) return false;
  for (int i = 0; i < 3 && *text; i++) {
    char *end = NULL;
    if (isdigit((unsigned char)*text)) parts[i] = strtoull(text, &end, 10), text = end;
    if (i == 0 && !*text) parts[1] = parts[0];
    if (parts[i] > INT_MAX || (*text && (i == 2 || *text++ != ':'))) return false;
  }
  *(frame_range *)field = (frame_range){parts[0], parts[1], parts[2]};
  return parts[0] <= parts[1] && parts[2] > 0;
}

bool parse_slice_path(const char *text, void *field) {
  slice_options *slice = field;
  slice->file = text;
  const int length = snprintf(slice->placement, sizeof slice->placement, "%s.json", text);
  return has_suffix(text, ".png") && (size_t)length < sizeof slice->placement;
}

static bool take_finite(const char **text, double *value) {
  const char *start = *text;
  char *end = NULL;
  *value = strtod(start, &end), *text = end;
  return end != start && isfinite(*value);
}

bool parse_plane(const char *text, void *field) {
  slice_plane *plane = field;
  plane->axis = (char)tolower((unsigned char)*text);
  if (plane->axis < 'x' || plane->axis > 'z' || text[1] != '=') return false;
  text += 2;
  if (!take_finite(&text, &plane->from_m)) return false;
  plane->to_m = plane->from_m;
  if (!*text) return true;
  return *text++ == ':' && take_finite(&text, &plane->to_m) && !*text &&
         plane->to_m >= plane->from_m;
}

bool parse_device(const char *text, void *field) {
  device_choice *device = field;
  *device = (device_choice){.argument = text,
                            .kind = is_word(text, "auto")  ? VH_DEVICE_AUTO
                                    : is_word(text, "cpu") ? VH_DEVICE_CPU
                                                           : VH_DEVICE_CUDA};
  if (device->kind != VH_DEVICE_CUDA || is_word(text, "cuda")) return true;
  const char *ordinal = after_prefix(text, "cuda:");
  return ordinal && parse_count(ordinal, 0, INT_MAX, &device->ordinal);
}
