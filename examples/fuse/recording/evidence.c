#include "evidence.h"

#include "base/system.h"

#include <stdio.h>
#include <string.h>

enum { MAX_BYTES_HELD = 256 << 20, PHRASE_BYTES = 160 };

int affordable_threads(const decoded_frame *like) {
  const size_t most = MAX_BYTES_HELD / (2 * decoded_frame_bytes(like)) + 1;
  return (size_t)core_count() < most ? core_count() : (int)most;
}

static void add_clause(char phrase[PHRASE_BYTES], const char *clause) {
  const size_t used = strlen(phrase);
  snprintf(phrase + used, PHRASE_BYTES - used, "%s%s", used ? " and " : "", clause);
}

bool refuse_convention(const recording *source, pose_convention given, pose_convention better,
                       const char *evidence, failure *why) {
  char cause[PHRASE_BYTES] = "", cure[PHRASE_BYTES] = "", scale[48];
  if (better.is_inverted != given.is_inverted) {
    add_clause(cause, "run in the other direction");
    add_clause(cure, better.is_inverted ? "add --invert-poses" : "leave out --invert-poses");
  }
  if (better.has_opengl_axes != given.has_opengl_axes) {
    add_clause(cause,
               better.has_opengl_axes ? "have OpenGL's camera axes" : "lack OpenGL's camera axes");
    add_clause(cure, better.has_opengl_axes ? "add --opengl-poses" : "leave out --opengl-poses");
  }
  const double units = pose_units_per_m(better);
  if (units != pose_units_per_m(given)) {
    add_clause(cause, units == 1000  ? "are in millimetres"
                      : units == 100 ? "are in centimetres"
                      : units == 1   ? "are in metres"
                                     : "have another unit");
    snprintf(scale, sizeof scale, "give --pose-scale %g", units);
    add_clause(cure, units == 1 ? "leave out --pose-scale" : scale);
  }
  return FAIL(why, "%s: the poses %s: %s; %s", recording_frame(source, 0)->pose_origin, cause,
              evidence, cure);
}
