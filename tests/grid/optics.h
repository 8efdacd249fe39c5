/* Brown-Conrady distortion as OpenCV's manual writes it, in double precision. */
#ifndef TESTS_OPTICS_H
#define TESTS_OPTICS_H

#include "scene.h"

/* How much the lens stretches the image outward at a point, or 0 if it folds on the way there. */
double lens_stretch(const vh_camera *c, vec point);

/* The pixel, as x and y, that shows a point in front of the camera. */
vec lens_show(const vh_camera *c, vec point);

/* The point at depth 1 that a pixel shows, or one at depth 0 if there is none before the fold. */
vec lens_ray(const vh_camera *c, double u, double v);

#endif
