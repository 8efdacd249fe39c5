#include "values.h"

#include "base/text.h"
#include "options.h"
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

bool parse_mesh_path(const char *text, void *field) {
  /* PLY under one of these names would only puzzle the program that opens it. */
  static const char *const other_formats[] = {".obj", ".stl", ".off", ".glb", ".gltf"};
  for (size_t i = 0; i < sizeof other_formats / sizeof *other_formats; i++)
    if (has_suffix(text, other_formats[i])) return false;
  return parse_path(text, field);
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

bool parse_room_count(const char *text, void *field) {
  return parse_count(text, 1, BUILDING_MAX_ROOMS, field);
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
