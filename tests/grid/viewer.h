/* What a viewer does with mesh updates, and checks of what it then holds. */
#ifndef TESTS_VIEWER_H
#define TESTS_VIEWER_H

#include "mesh.h"

/* Start as zero but for the context. */
typedef struct viewer {
  vh_context *context;
  int min_views;
  bool on_device;
  size_t count;
  struct held_piece *pieces; /* in z, y, x order */
  size_t last_added, last_removed;
} viewer;

/* Takes the grid's next update, if that succeeds, and checks that it is well formed. */
vh_status viewer_update(viewer *v, vh_grid *grid);

/* The pieces, in order, have the corners of the whole mesh's triangles. */
void check_viewer_shows(const viewer *v, vh_grid *grid);

/* Updates and checks. */
void viewer_follow(viewer *v, vh_grid *grid);

/* Drops every piece. */
void viewer_clear(viewer *v);

/* Compares block keys by z, then y, then x. */
int compare_zyx(const void *a, const void *b);

#endif
