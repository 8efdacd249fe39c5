/* What a process pays once: starting the device, loading each kernel, and first allocations. */
#include "scenes.h"

#include "harness.h"

#include <stdio.h>
#include <stdlib.h>
#include <voxhash/voxhash.h>

enum { KEYS = 10000 };

#define LAP(name, call)                                                                            \
  do {                                                                                             \
    const double start = now_us();                                                                 \
    must(call);                                                                                    \
    must(vh_context_wait(context));                                                                \
    printf("%s.%s\t%.1f\n", round, name, now_us() - start);                                        \
  } while (0)

static void use_each_part(const char *round, const vh_context_options *options,
                          const scene *input) {
  int32_t(*keys)[3] = host_allocate(KEYS, sizeof *keys), *indices = host_allocate(KEYS, 4);
  for (int32_t i = 0; i < KEYS; i++) keys[i][0] = i;
  const vh_frame *frames = input->frames;
  const vh_raycast view = {.struct_size = sizeof view,
                           .camera = frames->camera,
                           .world_from_camera = frames->world_from_camera,
                           .depth_m = host_allocate(pixel_count(frames), sizeof(float))};
  vh_tracking tracking = {.struct_size = sizeof tracking};
  vh_map *map = NULL;
  vh_grid *grid = NULL;
  vh_mesh *mesh = NULL;
  vh_tracker *tracker = NULL;
  LAP("context", vh_context_create(options, &context));
  LAP("map", vh_map_create(context, NULL, &map));
  LAP("activate", vh_map_activate(map, keys, KEYS, NULL, NULL));
  LAP("find", vh_map_find(map, keys, KEYS, indices));
  LAP("grid", vh_grid_create(context, 0.02, NULL, &grid));
  LAP("fuse", vh_grid_fuse(grid, frames));
  LAP("raycast", vh_grid_raycast(grid, &view));
  LAP("mesh", vh_grid_extract_mesh(grid, NULL, &mesh));
  must(vh_tracker_create(grid, NULL, &tracker));
  must(vh_tracker_set_pose(tracker, frames->world_from_camera));
  LAP("track", vh_tracker_step(tracker, frames, NULL, &tracking));
  if (indices[KEYS - 1] != KEYS - 1 || !mesh->triangle_count || tracking.state != VH_TRACKING_GOOD)
    die("the %s calls gave a wrong result", round);
  vh_tracker_destroy(tracker);
  vh_mesh_destroy(mesh);
  vh_grid_destroy(grid);
  vh_map_destroy(map);
  vh_context_destroy(context);
  free(keys), free(indices), free(view.depth_m);
}

void time_first_calls(const vh_context_options *options) {
  const scene *input = room();
  use_each_part("first", options, input);
  use_each_part("second", options, input);
}
