/* Ray casts with their images in host memory, and a voxel's fields by its coordinates. */
#ifndef TESTS_VIEWS_H
#define TESTS_VIEWS_H

#include "crafted.h"

enum { DEPTH, VERTICES, NORMALS, COLORS, VOXELS, VOXEL_WEIGHTS, IMAGES };
enum { ALL_IMAGES = (1 << IMAGES) - 1, PLAIN_IMAGES = (1 << VOXELS) - 1 };

size_t pixels_of(const vh_raycast *view);

/* A request with no arrays. The pose must outlive it. */
vh_raycast view_from(const pose *from, vh_camera camera);

/* The same request with its pose, and the images whose bits are in `wanted`, on the stage. */
vh_raycast view_place(stage *s, vh_raycast view, unsigned wanted);
/* A request with copies of those images, for view_free. */
vh_raycast view_read(stage *s, const vh_raycast *placed);

/* Places, casts and reads. */
vh_raycast cast_view(vh_context *context, vh_grid *grid, vh_raycast view, unsigned wanted,
                     placement where);
void view_free(vh_raycast *view);

/* Compares the bytes of the images in `which`, and frees `got`. */
void check_same_images(vh_raycast got, const vh_raycast *want, unsigned which);

size_t count_hits(const vh_raycast *view);
/* Casts and counts. */
size_t hits_of(vh_context *context, vh_grid *grid, vh_raycast view);

typedef struct voxel_fields {
  uint32_t of[FIELDS];
} voxel_fields;

voxel_fields fields_by_rule(const recipe *r, const int32_t *voxel);

/* The coordinates of an entry of `voxels`. */
void voxel_of_number(const snapshot *s, int64_t number, int32_t *voxel);

#endif
