#include "street.h"

#include <math.h>
#include <stdint.h>
#include <string.h>

#define DEGREE (3.14159265358979323846 / 180)
#define REACH_M 80.0
#define PERIOD_M 23.0

typedef struct box {
  double low[3], high[3];
} box;

/* The ground, two walls, two cars and a pole. They repeat along x. */
static const box boxes[] = {{{-1e4, -1e4, -9}, {1e4, 1e4, 0}},  {{-1e4, 9.3, 0}, {1e4, 99, 7}},
                            {{-1e4, -99, 0}, {1e4, -12.1, 5}},  {{6, 5.1, 0}, {10.2, 6.9, 1.45}},
                            {{15, -8.3, 0}, {19.5, -6.4, 1.9}}, {{2, -5.2, 0}, {2.3, -4.9, 4}}};
enum { KINDS = sizeof boxes / sizeof *boxes, ENDLESS_KINDS = 3, NEAR_PERIODS = 4 };
enum { NEAR_BOXES = ENDLESS_KINDS + (KINDS - ENDLESS_KINDS) * (2 * NEAR_PERIODS + 1) };

static void list_boxes(double x, box near[NEAR_BOXES]) {
  for (int kind = 0; kind < KINDS; kind++) {
    const int periods = kind < ENDLESS_KINDS ? 0 : NEAR_PERIODS;
    for (int period = -periods; period <= periods; period++, near++) {
      const double shift = (floor(x / PERIOD_M) + period) * PERIOD_M;
      *near = boxes[kind];
      near->low[0] += shift, near->high[0] += shift;
    }
  }
}

static double range_to(const box *b, const double eye[3], const double inverse_ray[3]) {
  double enter = 0, leave = INFINITY;
  for (int a = 0; a < 3; a++) {
    const double near = ((inverse_ray[a] > 0 ? b->low : b->high)[a] - eye[a]) * inverse_ray[a];
    const double far = ((inverse_ray[a] > 0 ? b->high : b->low)[a] - eye[a]) * inverse_ray[a];
    enter = near > enter ? near : enter;
    leave = far < leave ? far : leave;
  }
  return enter < leave ? enter : INFINITY;
}

void street_pose(int step, double world_from_scan[16]) {
  const double yaw = 0.3 * sin(0.4 * step + 1), pitch = 0.02 * sin(1.3 * step);
  const double cy = cos(yaw), sy = sin(yaw), cp = cos(pitch), sp = sin(pitch);
  const double pose[4][4] = {{cy * cp, -sy, cy * sp, 0.9 * step},
                             {sy * cp, cy, sy * sp, sin(0.2 * step)},
                             {-sp, 0, cp, STREET_SENSOR_HEIGHT_M},
                             {0, 0, 0, 1}};
  memcpy(world_from_scan, pose, sizeof pose);
}

size_t street_scan(lidar sensor, const double world_from_scan[16], float (*points)[4]) {
  const double *m = world_from_scan, eye[3] = {m[3], m[7], m[11]};
  box near[NEAR_BOXES];
  list_boxes(eye[0], near);
  size_t count = 0;
  uint32_t random = 1;
  for (int beam = 0; beam < sensor.beams; beam++)
    for (int column = 0; column < sensor.columns; column++) {
      const double up = (2 - 26.0 * beam / (sensor.beams - 1)) * DEGREE;
      const double round = 360.0 * column / sensor.columns * DEGREE;
      const double ray[3] = {cos(up) * cos(round), cos(up) * sin(round), sin(up)};
      double inverse[3], range = REACH_M;
      for (size_t a = 0; a < 3; a++)
        inverse[a] = 1 / (m[4 * a] * ray[0] + m[4 * a + 1] * ray[1] + m[4 * a + 2] * ray[2]);
      for (int i = 0; i < NEAR_BOXES; i++) range = fmin(range, range_to(&near[i], eye, inverse));
      if (range == REACH_M) continue;
      random = random * 1664525u + 1013904223u;
      range += sensor.noise_m * (random / 0x1p31 - 1);
      for (int a = 0; a < 3; a++) points[count][a] = (float)(range * ray[a]);
      points[count++][3] = 0.5f;
    }
  return count;
}

double street_distance(const double point[3]) {
  box near[NEAR_BOXES];
  list_boxes(point[0], near);
  double least = INFINITY;
  for (int i = 0; i < NEAR_BOXES; i++) {
    double square = 0, inside = -INFINITY;
    for (int a = 0; a < 3; a++) {
      const double out = fmax(near[i].low[a] - point[a], point[a] - near[i].high[a]);
      square += out > 0 ? out * out : 0;
      inside = fmax(inside, out);
    }
    least = fmin(least, square > 0 ? sqrt(square) : -inside);
  }
  return least;
}
