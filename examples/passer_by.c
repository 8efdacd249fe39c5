/* Someone stands in front of a wall and leaves. The map forgets them, and tells what is free. */
#include <voxhash/voxhash.h>

#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 160, HEIGHT = 120 };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

/* The wall is at z = 3 m, and the person at 1.5 m. */
static void watch(vh_grid *grid, bool is_there, int frames) {
  static const double pose[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  static uint16_t depth_mm[HEIGHT][WIDTH];
  for (int v = 0; v < HEIGHT; v++)
    for (int u = 0; u < WIDTH; u++)
      depth_mm[v][u] = is_there && abs(u - 80) < 15 && abs(v - 60) < 35 ? 1500 : 3000;
  const vh_frame frame = {sizeof frame, {WIDTH, HEIGHT, 120, 120, 79.5, 59.5}, pose, depth_mm};
  for (int i = 0; i < frames; i++) check(vh_grid_fuse(grid, &frame));
}

static void report(const vh_grid *grid) {
  const float points[3][3] = {{0, 0, 0.8f}, {0, 0, 1.52f}, {0, 0, 2.2f}};
  uint8_t states[3];
  const vh_occupancy_query query = {sizeof query, points[0], 3, .states = states};
  check(vh_grid_query_occupancy(grid, &query));

  const char *names[] = {[VH_OCCUPANCY_UNKNOWN] = "unknown",
                         [VH_OCCUPANCY_FREE] = "free",
                         [VH_OCCUPANCY_OCCUPIED] = "occupied"};
  printf("before: %s, at: %s, behind: %s\n", names[states[0]], names[states[1]], names[states[2]]);
}

int main(void) {
  vh_context *context = NULL;
  check(vh_context_create(NULL, &context));

  const vh_grid_options options = {sizeof options, .carve = true};
  vh_grid *grid = NULL;
  check(vh_grid_create(context, 0.05, &options, &grid));

  watch(grid, true, 60);
  report(grid);
  watch(grid, false, 6);
  report(grid);

  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return 0;
}
