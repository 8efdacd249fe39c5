#include "arrays.h"

#include "base/text.h"
#include "images.h"

#include <ctype.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

#define MOST_BYTES ((size_t)1 << 31)

/* ---- NumPy's format: a magic string, a length, a Python dictionary, and the elements ---- */

static const struct {
  const char *code;
  vh_element_type type;
} types[] = {{"u1", VH_ELEMENT_UINT8},  {"b1", VH_ELEMENT_UINT8}, {"u2", VH_ELEMENT_UINT16},
             {"i4", VH_ELEMENT_INT32},  {"i8", VH_ELEMENT_INT64}, {"f2", VH_ELEMENT_FLOAT16},
             {"f4", VH_ELEMENT_FLOAT32}};

/* What follows the key and its colon, or "". */
static const char *value_of(const char *dictionary, const char *key) {
  const char *at = strstr(dictionary, key);
  return at ? at + strlen(key) + strspn(at + strlen(key), "'\": (") : "";
}

static bool parse_type(const char *code, value_array *array) {
  for (size_t i = 0; *code && strchr("<|=", *code) && i < sizeof types / sizeof *types; i++)
    if (!strncmp(code + 1, types[i].code, 2) && !isdigit((unsigned char)code[3])) {
      array->type = types[i].type, array->element_bytes = (size_t)(code[2] - '0');
      return true;
    }
  return false;
}

/* Returns the number of elements, or 0. */
static size_t parse_shape(const char *text, value_array *array) {
  size_t count = 1;
  for (array->dims = 0; isdigit((unsigned char)*text); array->dims++) {
    char *end = NULL;
    const unsigned long long side = strtoull(text, &end, 10);
    if (array->dims == 3 || !side || side > MOST_BYTES / count) return 0;
    count *= array->shape[array->dims] = (size_t)side;
    text = end + strspn(end, ", L");
  }
  return *text == ')' && array->dims ? count : 0;
}

/* Infinite if any value is; NaN stands for no value. */
static double largest_of(const value_array *array, size_t count) {
  double largest = 0;
  if (array->type == VH_ELEMENT_FLOAT16) {
    const uint16_t *halves = array->data;
    int bits = 0;
    for (size_t i = 0; i < count; i++) {
      const int size = halves[i] & 0x7fff;
      bits = size <= 0x7c00 && size > bits ? size : bits;
    }
    return bits == 0x7c00 ? INFINITY : ldexp(1024 + bits % 1024, bits / 1024 - 25);
  }
  for (size_t i = 0; array->type == VH_ELEMENT_FLOAT32 && i < count; i++) {
    const float size = fabsf(((const float *)array->data)[i]);
    largest = size > largest ? size : largest;
  }
  return largest;
}

static bool read_npy(const char *path, value_array *array, failure *why) {
  if (!read_bytes(path, MOST_BYTES, &array->file, why)) return false;
  uint8_t *bytes = array->file.bytes;
  const size_t size = array->file.size;
  if (size < 16 || memcmp(bytes, "\x93NUMPY", 6) != 0 || bytes[6] < 1 || bytes[6] > 3)
    return FAIL(why, "%s: is not a file that numpy.save wrote", path);
  const size_t start = bytes[6] == 1 ? 10 : 12;
  size_t end = start;
  for (size_t i = 8; i < start; i++) end += (size_t)bytes[i] << 8 * (i - 8);
  if (end > size || end % 8) return FAIL(why, "%s: is cut or damaged in its header", path);
  bytes[end - 1] = 0;
  const char *dictionary = (const char *)bytes + start;
  if (!parse_type(value_of(dictionary, "descr"), array))
    return FAIL(why, "%s: its type is not uint8, uint16, int32, int64, float16 or float32", path);
  if (!after_prefix(value_of(dictionary, "fortran_order"), "False"))
    return FAIL(why, "%s: is not in C order; save numpy.ascontiguousarray of it", path);
  const size_t count = parse_shape(value_of(dictionary, "shape"), array);
  if (!count) return FAIL(why, "%s: is empty or has more than 3 dimensions", path);
  if ((size - end) / array->element_bytes != count)
    return FAIL(why, "%s: is cut or damaged: its shape and its length differ", path);
  array->data = bytes + end;
  array->largest = largest_of(array, count);
  return true;
}

/* ---- The others ---- */

/* A point has 32 bits: its class, and above that its instance. */
static bool read_kitti_labels(const char *path, value_array *array, failure *why) {
  if (!read_bytes(path, MOST_BYTES, &array->file, why)) return false;
  array->data = array->file.bytes;
  array->type = VH_ELEMENT_UINT16, array->element_bytes = 4;
  array->dims = 1, array->shape[0] = array->file.size / 4;
  return true;
}

bool read_value_array(const char *path, value_array *array, failure *why) {
  array->largest = 0;
  if (has_suffix(path, ".npy")) return read_npy(path, array, why);
  if (has_suffix(path, ".label")) return read_kitti_labels(path, array, why);
  if (!read_label_image(path, &array->picture, why)) return false;
  array->data = array->picture.pixels;
  array->type = VH_ELEMENT_UINT16, array->element_bytes = 2;
  array->dims = 2;
  array->shape[0] = (size_t)array->picture.height, array->shape[1] = (size_t)array->picture.width;
  return true;
}
