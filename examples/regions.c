/* Two grids, which could be on two machines, each fuse a frame, trade blocks and mesh one side. */
#include <voxhash/voxhash.h>

#include <stdio.h>
#include <stdlib.h>

enum { SIDE = 64 };

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

/* A wall 1 m ahead, from a camera that stands at `x_m`. */
static void fuse_wall(vh_grid *grid, double x_m) {
  static uint16_t depth_mm[SIDE * SIDE];
  for (int i = 0; i < SIDE * SIDE; i++) depth_mm[i] = 1000;
  const double pose[16] = {1, 0, 0, x_m, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  const vh_frame frame = {sizeof frame, {SIDE, SIDE, 60, 60, 31.5, 31.5}, pose, depth_mm};
  check(vh_grid_fuse(grid, &frame));
}

/* Adds to `to` the blocks of `from` that are in a box or its halo. */
static void send_blocks(const vh_grid *from, vh_grid *to, const vh_block_box *box) {
  static int32_t keys[4096][3];
  size_t count = 0, wanted = 0;
  check(vh_grid_list_blocks(from, VH_BLOCKS_OBSERVED, keys[0], 4096, &count));
  for (size_t i = 0; i < count && i < 4096; i++) {
    bool near = true;
    for (int a = 0; a < 3; a++) {
      near &=
          keys[i][a] + VH_HALO_BEFORE >= box->min[a] && keys[i][a] - VH_HALO_AFTER < box->max[a];
      keys[wanted][a] = keys[i][a];
    }
    wanted += near;
  }
  if (!wanted) return;
  void *sums = malloc(wanted * vh_grid_block_bytes(from));
  check(vh_grid_get_blocks(from, keys[0], wanted, sums));
  /* The keys and sums are plain bytes, to be sent by any means. */
  check(vh_grid_add_blocks(to, keys[0], wanted, sums));
  free(sums);
}

int main(void) {
  const vh_block_box sides[2] = {{{INT32_MIN, INT32_MIN, INT32_MIN}, {0, INT32_MAX, INT32_MAX}},
                                 {{0, INT32_MIN, INT32_MIN}, {INT32_MAX, INT32_MAX, INT32_MAX}}};
  vh_context *context = NULL;
  vh_grid *fused[2] = {0}, *whole = NULL;
  check(vh_context_create(NULL, &context));
  check(vh_grid_create(context, 0.01, NULL, &whole));
  for (int i = 0; i < 2; i++) {
    check(vh_grid_create(context, 0.01, NULL, &fused[i]));
    fuse_wall(fused[i], 0.4 * i - 0.2);
    fuse_wall(whole, 0.4 * i - 0.2);
  }

  size_t triangles = 0;
  for (int side = 0; side < 2; side++) {
    vh_grid *region = NULL;
    vh_mesh_part *part = NULL;
    check(vh_grid_create(context, 0.01, NULL, &region));
    for (int i = 0; i < 2; i++) send_blocks(fused[i], region, &sides[side]);
    check(vh_grid_extract_part(region, NULL, &sides[side], &part));
    triangles += part->mesh.triangle_count;
    vh_mesh_part_destroy(part);
    vh_grid_destroy(region);
  }

  vh_mesh *mesh = NULL;
  check(vh_grid_extract_mesh(whole, NULL, &mesh));
  printf("the parts have %s of the whole mesh's triangles\n",
         triangles && triangles == mesh->triangle_count ? "all" : "not all");
  vh_mesh_destroy(mesh);
  vh_grid_destroy(whole), vh_grid_destroy(fused[0]), vh_grid_destroy(fused[1]);
  vh_context_destroy(context);
  return 0;
}
