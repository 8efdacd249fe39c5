#include "json.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

/* The length of the character at `at` if it is well-formed UTF-8 (RFC 3629), else 0. */
static int utf8_length(const unsigned char *at) {
  static const unsigned least[] = {0, 0, 0x80, 0x800, 0x10000};
  if (*at < 0x80) return 1;
  if (*at < 0xc0 || *at > 0xf4) return 0;
  const int length = 2 + (*at >= 0xe0) + (*at >= 0xf0);
  unsigned code = *at & 0x7fU >> length;
  for (int i = 1; i < length; i++) {
    if ((at[i] & 0xc0) != 0x80) return 0;
    code = code << 6 | (at[i] & 0x3fU);
  }
  const bool surrogate = code >= 0xd800 && code <= 0xdfff;
  return code >= least[length] && code <= 0x10ffff && !surrogate ? length : 0;
}

/* json-c escapes a string, but takes its bytes on trust. */
void put_text(json_object *to, const char *key, const char *text) {
  char *sound = text && *text ? malloc(3 * strlen(text)) : NULL;
  int used = 0;
  while (sound && *text) {
    const int length = utf8_length((const unsigned char *)text);
    memcpy(sound + used, length ? text : "\xef\xbf\xbd", length ? length : 3);
    used += length ? length : 3;
    text += length ? length : 1;
  }
  json_object_object_add(to, key, sound ? json_object_new_string_len(sound, used) : NULL);
  free(sound);
}

void put_number(json_object *to, const char *key, double number) {
  char digits[32];
  snprintf(digits, sizeof digits, "%.9g", number);
  json_object_object_add(to, key,
                         isfinite(number) ? json_object_new_double_s(number, digits) : NULL);
}

void put_count(json_object *to, const char *key, size_t count) {
  json_object_object_add(to, key, json_object_new_int64((int64_t)count));
}

void put_flag(json_object *to, const char *key, bool flag) {
  json_object_object_add(to, key, json_object_new_boolean(flag));
}

void finish_json(FILE *to, json_object *object) {
  const int style =
      JSON_C_TO_STRING_PRETTY | JSON_C_TO_STRING_SPACED | JSON_C_TO_STRING_NOSLASHESCAPE;
  fprintf(to, "%s\n", json_object_to_json_string_ext(object, style));
  json_object_put(object);
}
