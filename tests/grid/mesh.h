/* What every mesh must be, whatever it shows. */
#ifndef TESTS_MESH_H
#define TESTS_MESH_H

#include "scene.h"

vh_mesh *extract(vh_grid *grid, int min_views);
/* Row `number` of the positions or the normals. */
vec vec_at(const float *array, size_t number);

/* Checks for unit normals, finite positions, no unused vertex and no directed edge twice. Returns
 * the distance from `point` to the nearest edge with a triangle on one side only, or infinity. */
double check_mesh_is_sound(const vh_mesh *mesh, vec point);

/* Compares the bytes of the grid's mesh, in host memory and on its device, with `want`. */
void check_mesh_equals(vh_context *context, vh_grid *grid, int min_views, const vh_mesh *want);

#endif
