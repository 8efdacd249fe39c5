#include "optics.h"

static bool is_pinhole(const vh_camera *c) {
  return c->k1 == 0 && c->k2 == 0 && c->k3 == 0 && c->p1 == 0 && c->p2 == 0;
}

double lens_stretch(const vh_camera *c, vec point) {
  const double whole = (point.x * point.x + point.y * point.y) / (point.z * point.z);
  double stretch = 1;
  for (int part = 1; part <= 8 && stretch > 0 && !is_pinhole(c); part++) {
    const double r2 = whole * part / 8;
    stretch = 1 + 3 * c->k1 * r2 + 5 * c->k2 * r2 * r2 + 7 * c->k3 * r2 * r2 * r2;
  }
  return fmax(stretch, 0);
}

vec lens_show(const vh_camera *c, vec point) {
  const double x = point.x / point.z, y = point.y / point.z, r2 = x * x + y * y;
  const double radial = 1 + c->k1 * r2 + c->k2 * r2 * r2 + c->k3 * r2 * r2 * r2;
  return (vec){c->fx * (x * radial + 2 * c->p1 * x * y + c->p2 * (r2 + 2 * x * x)) + c->cx,
               c->fy * (y * radial + c->p1 * (r2 + 2 * y * y) + 2 * c->p2 * x * y) + c->cy, 1};
}

/* Creeps outward from the axis, so that it cannot jump a fold. */
vec lens_ray(const vh_camera *c, double u, double v) {
  if (is_pinhole(c)) return (vec){(u - c->cx) / c->fx, (v - c->cy) / c->fy, 1};
  vec ray = {0, 0, 1};
  for (int i = 0; i < 200 && (i % 4 || lens_stretch(c, ray) > 0); i++) {
    const vec at = lens_show(c, ray), miss = {(u - at.x) / c->fx, (v - at.y) / c->fy, 0};
    if (dot(miss, miss) < 1e-16) return ray;
    ray = add_scaled(ray, 0.7, miss);
  }
  return (vec){0, 0, 0};
}
