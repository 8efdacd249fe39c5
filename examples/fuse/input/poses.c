#include "poses.h"

#include "text_file.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

const double identity_pose[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
static const double last_row[4] = {0, 0, 0, 1};

/* ---- Matrices ---- */

bool pose_is_finite(const double pose[16]) {
  for (int i = 0; i < 16; i++)
    if (!isfinite(pose[i])) return false;
  return true;
}

void pose_multiply(const double left[16], const double right[16], double product[16]) {
  double sums[16] = {0};
  for (int i = 0; i < 16; i++)
    for (int k = 0; k < 4; k++) sums[i] += left[i / 4 * 4 + k] * right[4 * k + i % 4];
  memcpy(product, sums, sizeof sums);
}

void pose_invert(double pose[16]) {
  double m[3][4], adjugate[3][3], determinant = 0;
  memcpy(m, pose, sizeof m);
  for (int i = 0; i < 3; i++) {
    for (int j = 0; j < 3; j++) {
      const int a = (i + 1) % 3, b = (i + 2) % 3, c = (j + 1) % 3, d = (j + 2) % 3;
      adjugate[j][i] = m[a][c] * m[b][d] - m[a][d] * m[b][c];
    }
    determinant += m[i][0] * adjugate[0][i];
  }
  for (int i = 0; i < 3; i++) {
    pose[4 * i + 3] = 0;
    for (int j = 0; j < 3; j++) {
      pose[4 * i + j] = adjugate[i][j] / determinant;
      pose[4 * i + 3] -= pose[4 * i + j] * m[j][3];
    }
  }
}

/* The quaternion need not have unit length. One of zeros gives NaN. */
static void compose(const double position[3], const double quaternion[4], double pose[16]) {
  const double x = quaternion[0], y = quaternion[1], z = quaternion[2], w = quaternion[3];
  const double s = 2 / (x * x + y * y + z * z + w * w);
  const double rows[3][4] = {
      {1 - s * (y * y + z * z), s * (x * y - z * w), s * (x * z + y * w), position[0]},
      {s * (x * y + z * w), 1 - s * (x * x + z * z), s * (y * z - x * w), position[1]},
      {s * (x * z - y * w), s * (y * z + x * w), 1 - s * (x * x + y * y), position[2]}};
  memcpy(pose, rows, sizeof rows);
  memcpy(pose + 12, last_row, sizeof last_row);
}

/* ---- Conventions ---- */

const char *convention_option(pose_convention convention) {
  if (convention.is_inverted) return "--invert-poses";
  if (convention.has_opengl_axes) return "--opengl-poses";
  return convention.units_per_m != 0 ? "--pose-scale" : NULL;
}

void place_frame(const listed_frame *frame, pose_convention convention, double pose[16]) {
  const double *mount = frame->sensor->posed_from_sensor;
  memcpy(pose, frame->recorded_pose, sizeof frame->recorded_pose);
  if (convention.is_inverted) pose_invert(pose);
  for (double *row = pose; row < pose + 12; row += 4) {
    if (convention.has_opengl_axes) row[1] = -row[1], row[2] = -row[2];
    if (convention.units_per_m != 0) row[3] /= convention.units_per_m;
  }
  if (mount[15] != 0) pose_multiply(pose, mount, pose);
}

void motion_between(const listed_frame *from, const listed_frame *to, pose_convention convention,
                    double motion[16]) {
  double out[16];
  place_frame(from, convention, out);
  place_frame(to, convention, motion);
  pose_invert(motion);
  pose_multiply(motion, out, motion);
}

/* ---- Files ---- */

bool read_pose(const char *path, double pose[16], failure *why) {
  int count = 0;
  pose[0] = NAN;
  memset(pose + 1, 0, 11 * sizeof *pose);
  memcpy(pose + 12, last_row, sizeof last_row);
  if (!read_numbers(path, pose, 16, &count, why)) return false;
  return count == 12 || count == 16 || (count < 16 && !pose_is_finite(pose)) ||
         FAIL(why, "%s: holds %d numbers, not the 16 or 12 of a 4 x 4 or 3 x 4 matrix%s", path,
              count, count > 16 ? DECIMAL_COMMA_HINT : "");
}

static void take_quaternion(const double numbers[7], listed_pose *pose) {
  const double *q = numbers + 3;
  const double length = sqrt(q[0] * q[0] + q[1] * q[1] + q[2] * q[2] + q[3] * q[3]);
  for (int i = 0; i < 4; i++) pose->quaternion[i] = q[i] / length;
  pose->given_length = length;
  compose(numbers, pose->quaternion, pose->matrix);
}

/* Reads the current line, and for a matrix of `rows` lines those that follow. */
static bool take_pose(text_file *text, int width, int rows, listed_pose *pose, failure *why) {
  double numbers[16];
  memcpy(numbers + 12, last_row, sizeof last_row);
  *pose = (listed_pose){.line = text->line};
  for (int row = 0; row < rows; row++) {
    int count = 0;
    if (row && !text_next_line(text))
      return FAIL(why, "%s: ends inside the matrix that starts on line %d", text->path, pose->line);
    if (!text_numbers(text, &numbers[(size_t)row * width], width, &count, why)) return false;
    if (count != width)
      return FAIL(why, "%s: line %d: holds %d numbers, where the earlier lines have %d%s",
                  text->path, text->line, count, width, count > width ? DECIMAL_COMMA_HINT : "");
  }
  if (width == 8) pose->time = numbers[0];
  if (!isfinite(pose->time))
    return FAIL(why, "%s: line %d: the time is not finite", text->path, text->line);
  if (width == 7 || width == 8)
    take_quaternion(numbers + width - 7, pose);
  else
    memcpy(pose->matrix, numbers, sizeof numbers);
  return true;
}

/* Lines of four numbers make 3 x 4 matrices if their count allows it and none is a last row. */
static int rows_of_matrix(text_file rest) {
  int lines = 0, count = 0;
  failure ignored;
  do {
    double row[4] = {0};
    if (!text_numbers(&rest, row, 4, &count, &ignored)) return 4;
    if (row[0] == 0 && row[1] == 0 && row[2] == 0 && row[3] == 1) return 4;
    lines++;
  } while (text_next_line(&rest));
  return lines % 3 && lines % 4 == 0 ? 4 : 3;
}

/* In a .log, a line of three frame numbers comes before each matrix. */
static bool skip_log_line(text_file *text, failure *why) {
  const int line = text->line;
  int count = 0;
  if (!text_numbers(text, NULL, 0, &count, why)) return false;
  return (count == 3 && text_next_line(text)) ||
         FAIL(why, "%s: line %d: expected three numbers and then a 4 x 4 matrix", text->path, line);
}

/* Whether the heading or a comment above the current line names the column `w` before `x`. */
static bool is_named_before(const text_file *text, const char *w, const char *x) {
  const char *first = find_part(text->bytes, w), *second = first ? find_part(text->bytes, x) : NULL;
  return second && first < second && second < text->at;
}

static bool take_poses(text_file *text, pose_list *list, failure *why) {
  do {
    if (!text_next_line(text)) return FAIL(why, "%s: holds no poses", text->path);
  } while (text_is_heading(text));
  text_file first = *text;
  int width = 0;
  if (!text_numbers(&first, NULL, 0, &width, why)) return false;
  if (width != 3 && width != 4 && width != 7 && width != 8 && width != 12 && width != 16)
    return FAIL(why,
                "%s: line %d: holds %d numbers; expected 4 x 4 or 3 x 4 matrices, or lines of "
                "\"[time] tx ty tz qx qy qz qw\"%s",
                text->path, text->line, width, width > 8 ? DECIMAL_COMMA_HINT : "");
  if ((width == 7 || width == 8) &&
      (is_named_before(text, "qw", "qx") || is_named_before(text, "q_w", "q_x")))
    return FAIL(why, "%s: names qw before qx; put the columns as \"[time] tx ty tz qx qy qz qw\"",
                text->path);
  const bool is_log = width == 3;
  const int rows = is_log ? 4 : width == 4 ? rows_of_matrix(*text) : 1;
  list->has_times = width == 8;
  do {
    listed_pose *poses = make_room(list->poses, list->count, &list->capacity, sizeof *poses);
    if (!poses) return FAIL(why, "%s: out of memory", text->path);
    list->poses = poses;
    if (is_log && !skip_log_line(text, why)) return false;
    if (!take_pose(text, is_log ? 4 : width, rows, &poses[list->count++], why)) return false;
  } while (text_next_line(text));
  return true;
}

bool read_pose_list(const char *path, pose_list *list, failure *why) {
  text_file text;
  *list = (pose_list){0};
  const bool ok = text_open(&text, path, why) && take_poses(&text, list, why);
  text_close(&text);
  return ok;
}

/* ---- Poses at any time ---- */

#define SAME_TIME_S 1e-6
#define NEAR_TIME_S 0.005 /* a pose this near serves where none lies on the other side */
#define NEVER_A_GAP_S 0.1
#define ALWAYS_A_GAP_S 0.5

static int by_time(const void *left, const void *right) {
  const listed_pose *a = left, *b = right;
  return a->time == b->time ? a->line - b->line : a->time < b->time ? -1 : 1;
}

/* Slow lists have steps of their own length: one and a half times the usual one is no gap. */
double pose_list_sort(pose_list *list) {
  qsort(list->poses, list->count, sizeof *list->poses, by_time);
  double sum = 0, steps = 0;
  for (size_t i = 1; i < list->count; i++) {
    const double step = list->poses[i].time - list->poses[i - 1].time;
    if (step <= ALWAYS_A_GAP_S) sum += step, steps++;
  }
  return steps ? fmin(fmax(NEVER_A_GAP_S, 1.5 * sum / steps), ALWAYS_A_GAP_S) : NEVER_A_GAP_S;
}

/* A straight blend of quaternions: unlike slerp it is exactly rounded, and over the few degrees
 * between two poses they differ by microradians. */
static void blend(const listed_pose *a, const listed_pose *b, double time, double pose[16]) {
  const double share = (time - a->time) / (b->time - a->time);
  double position[3], quaternion[4], agreement = 0;
  for (int i = 0; i < 4; i++) agreement += a->quaternion[i] * b->quaternion[i];
  for (int i = 0; i < 4; i++)
    quaternion[i] = (1 - share) * a->quaternion[i] + copysign(share, agreement) * b->quaternion[i];
  for (int i = 0; i < 3; i++)
    position[i] = (1 - share) * a->matrix[4 * i + 3] + share * b->matrix[4 * i + 3];
  compose(position, quaternion, pose);
}

int pose_list_at(const pose_list *list, double longest_step, double time, double pose[16]) {
  size_t low = 0, high = list->count - 1;
  while (high - low > 1) {
    const size_t middle = low + (high - low) / 2;
    *(list->poses[middle].time <= time ? &low : &high) = middle;
  }
  const listed_pose *before = &list->poses[low], *after = &list->poses[high];
  const listed_pose *nearest = time - before->time <= after->time - time ? before : after;
  const double apart = fabs(nearest->time - time);
  if (apart > SAME_TIME_S && before->time < time && time < after->time &&
      after->time - before->time <= longest_step)
    blend(before, after, time, pose);
  else if (apart <= NEAR_TIME_S)
    memcpy(pose, nearest->matrix, sizeof nearest->matrix);
  else
    return 0;
  return nearest->line;
}
