/* Fuses noisy labels of a box before a wall, and gives each vertex of the mesh its class. */
#include <voxhash/voxhash.h>

#include <math.h>
#include <stdio.h>
#include <stdlib.h>

enum { WIDTH = 160, HEIGHT = 120, SHRINK = 4, WALL = 3, BOX = 12, CLASSES = 20 };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

/* The box's front is 0.6 m wide at z = 1.5 m. The camera is at (x_m, 0, 0). */
static bool sees_box(double x_m, double u, double v) {
  return fabs(x_m + 1.5 * (u - 79.5) / 150) < 0.3 && fabs(1.5 * (v - 59.5) / 150) < 0.3;
}

/* Stands in for a camera, and for a network that gets a fifth of its coarse pixels wrong. */
static void observe(double x_m, uint16_t depth_mm[HEIGHT][WIDTH],
                    uint8_t labels[HEIGHT / SHRINK][WIDTH / SHRINK]) {
  static uint32_t random = 1;
  for (int v = 0; v < HEIGHT; v++)
    for (int u = 0; u < WIDTH; u++) {
      depth_mm[v][u] = sees_box(x_m, u, v) ? 1500 : 2000;
      if (u % SHRINK || v % SHRINK) continue;
      random = random * 1664525 + 1013904223;
      const uint32_t right = sees_box(x_m, u + 1.5, v + 1.5) ? BOX : WALL;
      labels[v / SHRINK][u / SHRINK] =
          (uint8_t)(random >> 24 < 51 ? (random >> 8) % CLASSES : right);
    }
}

int main(void) {
  vh_context *context = NULL;
  check(vh_context_create(NULL, &context));

  const vh_channel classes = {VH_CHANNEL_LABELS, .size = CLASSES};
  const vh_grid_options options = {sizeof options, .channels = &classes, .channel_count = 1};
  vh_grid *grid = NULL;
  check(vh_grid_create(context, 0.02, &options, &grid));

  static uint16_t depth_mm[HEIGHT][WIDTH];
  static uint8_t labels[HEIGHT / SHRINK][WIDTH / SHRINK];
  for (int i = 0; i < 12; i++) {
    const double pose[16] = {1, 0, 0, 0.01 * i, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
    observe(pose[3], depth_mm, labels);
    const vh_channel_image image = {labels, VH_ELEMENT_UINT8, WIDTH / SHRINK, HEIGHT / SHRINK};
    const vh_frame frame = {.struct_size = sizeof frame,
                            .camera = {WIDTH, HEIGHT, 150, 150, 79.5, 59.5},
                            .world_from_camera = pose,
                            .depth = depth_mm,
                            .channel_images = &image,
                            .channel_image_count = 1};
    check(vh_grid_fuse(grid, &frame));
  }

  vh_mesh *mesh = NULL;
  check(vh_grid_extract_mesh(grid, NULL, &mesh));
  int32_t *found = calloc(mesh->vertex_count, sizeof *found);
  if (!found) return 1;
  const vh_channel_values values = {sizeof values, .channel = 0, .labels = found};
  check(vh_grid_mesh_channel(grid, mesh, &values));

  size_t right = 0;
  for (size_t i = 0; i < mesh->vertex_count; i++)
    right += found[i] == (mesh->positions[3 * i + 2] < 1.75f ? BOX : WALL);
  printf("%zu%% of the vertices have the right label\n", 100 * right / mesh->vertex_count);

  free(found);
  vh_mesh_destroy(mesh);
  vh_grid_destroy(grid);
  vh_context_destroy(context);
  return 0;
}
