/* A box of voxels to ask about, and what a frame shows at one, in double precision. */
#ifndef TESTS_PROBES_H
#define TESTS_PROBES_H

#include "grid/crafted.h"
#include "grid/mesh.h"

#define SIZED(type, ...) (&(type){sizeof(type), __VA_ARGS__})
#define PROBED_VOXEL_M 0.02
#define PROBED_BAND_M (4 * PROBED_VOXEL_M)

/* The centres of a cube of voxels, x fastest. Its corner is a block's. */
typedef struct probes {
  float *points;
  size_t side, count;
} probes;

probes probes_around(vec centre, size_t side);

/* To be freed. */
uint8_t *states_at(const vh_grid *grid, const float *points, size_t count);
vh_occupancy state_at(const vh_grid *grid, vec point);
float weight_at(const vh_grid *grid, vec point);

typedef struct sighting {
  bool in_image;
  bool is_unsure; /* rounding may give another pixel */
  int u, v;
  double depth_m; /* of the point */
} sighting;

sighting sight(const vh_frame *frame, vec point);

/* Equal files, which hold all that the grids do. */
void check_same_grid(const vh_grid *got, const vh_grid *want);

/* A copy by way of a file. */
vh_grid *reloaded(vh_context *context, const vh_grid *grid, vh_grid_options options);

/* Loads a copy of a file with one byte changed and its checksum repaired. */
void check_edit_is_refused(vh_context *context, blob file, size_t at, uint8_t byte,
                           const char *word);

#endif
