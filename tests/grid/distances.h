/* Reading a distance field, and checking it against brute force and against a new field. */
#ifndef TESTS_DISTANCES_H
#define TESTS_DISTANCES_H

#include "voxels.h"

/* A power of two, so that floats hold voxel centres exactly. */
#define FIELD_VOXEL_M 0x1p-5

typedef struct field {
  vh_grid *grid;
  double range_voxels;
  int min_views;
  vh_esdf *esdf;
} field;

/* It has had no update. */
field field_open(vh_grid *grid, double range_voxels, int min_views);
vh_esdf_stats field_stats(const field *f);
float field_at(const field *f, vec point, vec *gradient);

/* A digest of the distances and gradients in every second cell of the field's box. */
uint64_t field_digest(const field *f);

/* Compares the centres of random voxels in and around the field, and beside its surfaces, with a
 * search through all the surface voxels that the header describes. Returns how many those are. */
size_t check_against_brute_force(const field *f, size_t samples, rng *r);

/* The field has the bits of one that is made anew, on the CPU, from a copy of the grid. */
void check_against_rebuild(const field *f);

/* Adds two voxels with a surface between them. The one that is given is the nearer. */
void add_speck(vh_grid *grid, int32_t x, int32_t y, int32_t z);

#endif
