/* Reading the vertices of a PLY file. */
#include "cloud.h"
#include "text_file.h"

#include <math.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { MAX_ELEMENTS = 16, MAX_PROPERTIES = 256, MAX_PEEKED_BYTES = 16384 };

typedef enum ply_type {
  INT8,
  UINT8,
  INT16,
  UINT16,
  INT32,
  UINT32,
  INT64,
  UINT64,
  FLOAT32,
  FLOAT64,
  NO_TYPE
} ply_type;

static const struct {
  const char *name, *old_name;
  size_t bytes;
} types[NO_TYPE] = {{"int8", "char", 1},     {"uint8", "uchar", 1},  {"int16", "short", 2},
                    {"uint16", "ushort", 2}, {"int32", "int", 4},    {"uint32", "uint", 4},
                    {"int64", "long", 8},    {"uint64", "ulong", 8}, {"float32", "float", 4},
                    {"float64", "double", 8}};

typedef enum ply_role { X, Y, Z, RED, GREEN, BLUE, UNUSED, ROLES } ply_role;
typedef enum element_kind { VERTEX, CAMERA, FACE, OTHER } element_kind;
typedef enum ply_encoding { UNSTATED, ASCII, LITTLE, BIG } ply_encoding;

typedef struct property {
  ply_type type, length_type; /* the second is NO_TYPE unless it is a list */
  ply_role role;
} property;

typedef struct element {
  element_kind kind;
  size_t count, first_property, end_property;
  ply_type role_types[ROLES]; /* NO_TYPE for those that it lacks */
} element;

typedef struct ply_file {
  text_file text; /* its `at` also runs through binary data */
  const char *end;
  ply_encoding encoding;
  element elements[MAX_ELEMENTS];
  property properties[MAX_PROPERTIES];
  size_t element_count, property_count;
} ply_file;

/* ---- The header ---- */

static bool refuse_line(const ply_file *ply, const char *cause, failure *why) {
  return FAIL(why, "%s: line %d: %s", ply->text.path, ply->text.line, cause);
}

static bool is_count(double value) {
  return value >= 0 && value <= UINT32_MAX && value == (double)(uint32_t)value;
}

static ply_type take_type(text_file *text) {
  ply_type type = INT8;
  while (type < NO_TYPE && !text_take_word(text, types[type].name) &&
         !text_take_word(text, types[type].old_name))
    type++;
  return type;
}

static ply_role take_role(text_file *text, element_kind kind) {
  static const char *const names[][UNUSED] = {
      {"x", "y", "z", "red", "green", "blue"},
      {"view_px", "view_py", "view_pz", "diffuse_red", "diffuse_green", "diffuse_blue"},
      {"x", "y", "z", "r", "g", "b"}};
  for (ply_role role = X; role < UNUSED && kind <= CAMERA; role++)
    for (size_t i = 0; i < sizeof names / sizeof *names; i++)
      if (text_take_word(text, names[i][role])) return role;
  return UNUSED;
}

static bool read_format(ply_file *ply, failure *why) {
  ply->encoding = text_take_word(&ply->text, "ascii")                  ? ASCII
                  : text_take_word(&ply->text, "binary_little_endian") ? LITTLE
                  : text_take_word(&ply->text, "binary_big_endian")    ? BIG
                                                                       : UNSTATED;
  return ply->encoding || refuse_line(ply, "the format is neither ASCII nor binary", why);
}

static bool read_element(ply_file *ply, failure *why) {
  text_file *text = &ply->text;
  const element_kind kind = text_take_word(text, "vertex")   ? VERTEX
                            : text_take_word(text, "camera") ? CAMERA
                            : text_take_word(text, "face")   ? FACE
                                                             : OTHER;
  if (kind == OTHER) text->at += strcspn(text->at, " \t\r\n");
  double count = 0;
  if (!text_number(text, &count, why)) return false;
  if (!is_count(count))
    return refuse_line(ply, "the element's count is no whole number below 2^32", why);
  if (ply->element_count == MAX_ELEMENTS)
    return refuse_line(ply, "there are over 16 elements", why);
  element *added = &ply->elements[ply->element_count++];
  *added = (element){kind, (size_t)count, ply->property_count, ply->property_count};
  for (int role = 0; role < ROLES; role++) added->role_types[role] = NO_TYPE;
  return true;
}

static bool read_property(ply_file *ply, failure *why) {
  if (!ply->element_count) return refuse_line(ply, "a property comes before any element", why);
  if (ply->property_count == MAX_PROPERTIES)
    return refuse_line(ply, "there are over 256 properties", why);
  element *owner = &ply->elements[ply->element_count - 1];
  property *added = &ply->properties[ply->property_count++];
  const bool is_list = text_take_word(&ply->text, "list");
  added->length_type = is_list ? take_type(&ply->text) : NO_TYPE;
  added->type = take_type(&ply->text);
  if (added->type == NO_TYPE) return refuse_line(ply, "the property's type is unknown", why);
  added->role = is_list ? UNUSED : take_role(&ply->text, owner->kind);
  owner->role_types[added->role] = added->type;
  owner->end_property++;
  return true;
}

/* `bytes` has a zero after them. Lines of other kinds, such as comments, are passed over. */
static bool read_header(ply_file *ply, const char *path, const char *bytes, size_t size,
                        failure *why) {
  *ply = (ply_file){.text = {.path = path, .at = bytes}, .end = bytes + size};
  text_file *text = &ply->text;
  if (!text_next_line(text) || !text_take_word(text, "ply"))
    return FAIL(why, "%s: is not a PLY file", path);
  const bool has_crlf = after_prefix(text->at + strcspn(text->at, "\r\n"), "\r\n") != NULL;
  for (bool ok = true; !text_take_word(text, "end_header");) {
    if (!text_next_line(text)) return FAIL(why, "%s: is cut: its header has no end", path);
    if (text_take_word(text, "format"))
      ok = read_format(ply, why);
    else if (text_take_word(text, "element"))
      ok = read_element(ply, why);
    else if (text_take_word(text, "property"))
      ok = read_property(ply, why);
    else if (text_take_word(text, "comment"))
      text->at += strcspn(text->at, "\r\n");
    if (!ok) return false;
  }
  if (ply->encoding == ASCII) return true;
  text->at += strcspn(text->at, "\r\n");
  text->at += has_crlf && after_prefix(text->at, "\r\n") ? 2 : *text->at != 0;
  return ply->encoding || FAIL(why, "%s: its header states no format", path);
}

static const element *find_element(const ply_file *ply, element_kind kind) {
  for (size_t i = 0; i < ply->element_count; i++)
    if (ply->elements[i].kind == kind) return &ply->elements[i];
  return NULL;
}

bool is_ply_surface(const char *path) {
  char bytes[MAX_PEEKED_BYTES];
  FILE *file = fopen(path, "rb");
  if (!file) return false;
  const size_t size = fread(bytes, 1, sizeof bytes - 1, file);
  fclose(file);
  bytes[size] = 0;
  ply_file ply;
  failure ignored;
  const element *faces =
      read_header(&ply, path, bytes, size, &ignored) ? find_element(&ply, FACE) : NULL;
  return (faces && faces->count) || strstr(bytes, "\ncomment " SURFACE_POINTS_MARK "\n");
}

/* ---- The data ---- */

static bool refuse_cut(const ply_file *ply, failure *why) {
  return FAIL(why, "%s: is cut: it holds less than its header says", ply->text.path);
}

static double value_of(uint64_t bits, ply_type type) {
  const union {
    uint32_t bits;
    float value;
  } single = {(uint32_t)bits};
  const union {
    uint64_t bits;
    double value;
  } twice = {bits};
  if (type >= FLOAT32) return type == FLOAT32 ? single.value : twice.value;
  const uint64_t sign = type % 2 == INT8 ? 1ull << (8 * types[type].bytes - 1) : 0;
  return (double)(bits & ~sign) - (double)(bits & sign);
}

static bool take_value(ply_file *ply, ply_type type, double *value, failure *why) {
  if (ply->encoding == ASCII) return text_number(&ply->text, value, why);
  const uint8_t *at = (const uint8_t *)ply->text.at;
  const size_t bytes = types[type].bytes;
  if ((size_t)(ply->end - ply->text.at) < bytes) return refuse_cut(ply, why);
  uint64_t bits = 0;
  for (size_t i = 0; i < bytes; i++)
    bits = bits << 8 | at[ply->encoding == BIG ? i : bytes - 1 - i];
  ply->text.at += bytes;
  *value = value_of(bits, type);
  return true;
}

static bool take_record(ply_file *ply, const element *of, double values[ROLES], failure *why) {
  if (ply->encoding == ASCII && !text_next_line(&ply->text)) return refuse_cut(ply, why);
  for (size_t i = of->first_property; i < of->end_property; i++) {
    const property *field = &ply->properties[i];
    double length = 1;
    if (field->length_type != NO_TYPE) {
      if (!take_value(ply, field->length_type, &length, why)) return false;
      if (!is_count(length))
        return FAIL(why, "%s: a list has a length of %g", ply->text.path, length);
    }
    for (uint32_t left = (uint32_t)length; left; left--)
      if (!take_value(ply, field->type, &values[field->role], why)) return false;
  }
  return ply->encoding != ASCII || !text_has_word(&ply->text) ||
         refuse_line(ply, "has more numbers than the header says" DECIMAL_COMMA_HINT, why);
}

static bool has_roles(const element *of, ply_role first) {
  return of->role_types[first] != NO_TYPE && of->role_types[first + 1] != NO_TYPE &&
         of->role_types[first + 2] != NO_TYPE;
}

static uint8_t level_of(double value, double white) {
  const double level = value * 255 / white;
  return level > 0 ? level < 255 ? (uint8_t)lround(level) : 255 : 0;
}

static bool take_points(ply_file *ply, const element *vertices, double white,
                        decoded_frame *decoded, double *brightest, failure *why) {
  const vh_scan *scan = &decoded->scan;
  for (size_t i = 0; i < vertices->count; i++) {
    double values[ROLES] = {0};
    if (!take_record(ply, vertices, values, why)) return false;
    const float singles[3] = {(float)values[X], (float)values[Y], (float)values[Z]};
    uint8_t *to = decoded->points.bytes + i * scan->point_stride_bytes;
    if (scan->point_type == VH_POINT_FLOAT64)
      memcpy(to, values, sizeof(double[3]));
    else
      memcpy(to, singles, sizeof singles);
    for (size_t c = 0; scan->color && c < 3; c++) {
      to[scan->point_stride_bytes / 4 * 3 + c] = level_of(values[RED + c], white);
      if (values[RED + c] > *brightest) *brightest = values[RED + c];
    }
  }
  return true;
}

/* Floats run to 1 and 16-bit colours to 65535, but either often holds levels up to 255 instead. */
static bool take_points_at_fitting_scale(ply_file *ply, const element *vertices,
                                         decoded_frame *decoded, failure *why) {
  const ply_type type = vertices->role_types[RED];
  const double white = type >= FLOAT32 ? 1 : type == UINT16 ? 65535 : 255;
  const text_file start = ply->text;
  double brightest = 0;
  if (!take_points(ply, vertices, white, decoded, &brightest, why)) return false;
  if (white == 255 || brightest < 2 || brightest > 255) return true;
  ply->text = start;
  return take_points(ply, vertices, 255, decoded, &brightest, why);
}

/* A point is four floats or doubles, with any colour in the place of the fourth. */
static bool take_vertices(ply_file *ply, const element *vertices, decoded_frame *decoded,
                          failure *why) {
  const char *path = ply->text.path;
  if (!has_roles(vertices, X)) return FAIL(why, "%s: its vertices lack x, y or z", path);
  if (vertices->count > MAX_CLOUD_POINTS)
    return FAIL(why, "%s: has %zu points, and the limit is %d; divide it", path, vertices->count,
                MAX_CLOUD_POINTS);
  if (vertices->count > (size_t)(ply->end - ply->text.at) / 3) return refuse_cut(ply, why);
  bool is_double = false;
  for (int a = X; a <= Z; a++) is_double |= vertices->role_types[a] != FLOAT32;
  const size_t step = is_double ? sizeof(double) : sizeof(float);
  if (!bytes_resize(&decoded->points, vertices->count * 4 * step, path, why)) return false;
  vh_scan *scan = &decoded->scan;
  scan->points = decoded->points.bytes, scan->count = vertices->count;
  scan->point_type = is_double ? VH_POINT_FLOAT64 : VH_POINT_FLOAT32;
  scan->point_stride_bytes = scan->color_stride_bytes = 4 * step;
  if (has_roles(vertices, RED) && scan->count) scan->color = decoded->points.bytes + 3 * step;
  return take_points_at_fitting_scale(ply, vertices, decoded, why);
}

static bool take_other(ply_file *ply, const element *other, vh_scan *scan, failure *why) {
  for (size_t i = 0; i < other->count && other->first_property < other->end_property; i++) {
    double values[ROLES] = {0};
    if (!take_record(ply, other, values, why)) return false;
    if (other->kind == CAMERA) memcpy(scan->origin_m, values, sizeof scan->origin_m);
  }
  return true;
}

/* With more than a line's end or padding left, the records were not what the header says. */
static bool is_at_end(ply_file *ply) {
  if (ply->encoding == ASCII) return !text_next_line(&ply->text);
  const char *at = ply->text.at;
  while (at < ply->end && (!*at || strchr(" \r\n", *at))) at++;
  return at == ply->end;
}

static bool take_elements(ply_file *ply, decoded_frame *decoded, failure *why) {
  const element *vertices = find_element(ply, VERTEX);
  if (!vertices) return FAIL(why, "%s: has no element \"vertex\"", ply->text.path);
  for (const element *next = ply->elements; next < ply->elements + ply->element_count; next++)
    if (!(next == vertices ? take_vertices(ply, next, decoded, why)
                           : take_other(ply, next, &decoded->scan, why)))
      return false;
  return is_at_end(ply) ||
         FAIL(why, "%s: holds more than its header says; save it again with another program",
              ply->text.path);
}

bool read_ply_cloud(const listed_frame *listed, decoded_frame *decoded, failure *why) {
  const uint64_t most_bytes = (uint64_t)16 << 30;
  byte_array *file = &decoded->file;
  ply_file ply;
  return read_bytes(listed->path, most_bytes < SIZE_MAX / 2 ? (size_t)most_bytes : SIZE_MAX / 2,
                    file, why) &&
         read_header(&ply, listed->path, (const char *)file->bytes, file->size, why) &&
         take_elements(&ply, decoded, why);
}
