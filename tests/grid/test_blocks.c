/* Blocks by key, and meshes in parts. */
#include "crafted.h"
#include "pair.h"

typedef struct parcel {
  int32_t *keys;
  uint64_t *sums;
  size_t count;
} parcel;

static uint64_t code_of(const int32_t *key) {
  return (uint64_t)(key[2] + 1000) << 40 | (uint64_t)(key[1] + 1000) << 20 | (key[0] + 1000);
}

static bool is_near(const vh_block_box *box, const int32_t *key) {
  for (int a = 0; a < 3; a++)
    if (key[a] + VH_HALO_BEFORE < box->min[a] || key[a] - VH_HALO_AFTER >= box->max[a])
      return false;
  return true;
}

/* All the grid's blocks, or those of a box and its halo. */
static parcel take(const vh_grid *grid, const vh_block_box *box) {
  size_t count = 0;
  OK(vh_grid_list_blocks(grid, VH_BLOCKS_ALLOCATED, NULL, 0, &count));
  CHECK_EQUAL(count, stats_of(grid).blocks);
  parcel p = {allocate(count, 12), allocate(count, vh_grid_block_bytes(grid)), 0};
  OK(vh_grid_list_blocks(grid, VH_BLOCKS_ALLOCATED, p.keys, count, &count));
  for (size_t i = 1; i < count; i++)
    CHECK_TRUE(code_of(p.keys + 3 * i - 3) < code_of(p.keys + 3 * i));
  for (size_t i = 0; i < count; i++)
    if (!box || is_near(box, p.keys + 3 * i)) memmove(p.keys + 3 * p.count++, p.keys + 3 * i, 12);
  OK(vh_grid_get_blocks(grid, p.keys, p.count, p.sums));
  return p;
}

static void parcel_free(parcel p) { free(p.keys), free(p.sums); }

static void check_adding_is_fusing(vh_context *context, bool depth_only, placement where) {
  pair p = pair_open(context, (vh_grid_options){.capacity = 3, .depth_only = depth_only});
  vh_grid *other = open_grid(context, VOXEL_M, (vh_grid_options){.depth_only = depth_only});
  CHECK_EQUAL(vh_grid_block_bytes(other), depth_only ? 4096 : 8192);
  pair_fuse(&p, &p.frames[0]);
  for (int i = 0; i < 2; i++) {
    OK(vh_grid_fuse(other, &p.frames[i]));
    OK(vh_grid_fuse(p.expected, &p.frames[i]));
  }
  const parcel sent = take(other, NULL);
  stage s = {context, where};
  const size_t bytes = sent.count * vh_grid_block_bytes(other);
  const int32_t *keys = stage_in(&s, sent.keys, 12 * sent.count, 4);
  void *sums = stage_out(&s, bytes, 8);
  OK(vh_grid_get_blocks(other, keys, sent.count, sums));
  OK(vh_grid_add_blocks(p.grid, keys, sent.count, sums));
  check_saves_as(p.grid, saved_grid(p.expected));

  OK(vh_grid_erase_blocks(other, keys, sent.count - 1));
  OK(vh_grid_erase_blocks(other, keys, 1));
  CHECK_EQUAL(stats_of(other).blocks, 1);
  OK(vh_grid_get_blocks(other, keys, sent.count, sums));
  memset(sent.sums, 0, bytes - bytes / sent.count);
  CHECK_ROWS("sums", stage_read(&s, sums), sent.sums, sent.count, bytes / sent.count);
  OK(vh_grid_erase_blocks(other, keys, sent.count));
  for (int i = 0; i < 3; i++) OK(vh_grid_fuse(other, &p.frames[i / 2]));
  check_same_voxels(other, p.expected);
  stage_free(&s), parcel_free(sent), vh_grid_destroy(other), pair_close(&p);
}

TEST_BOTH(blocks, sums_that_are_taken_out_and_added_in_equal_fusing) {
  check_adding_is_fusing(context, false, ON_HOST);
  check_adding_is_fusing(context, true, SHIFTED);
}

TEST_BOTH(blocks, bad_keys_and_sums_are_refused_and_change_nothing) {
  pair p = pair_open(context, (vh_grid_options){0});
  pair_fuse(&p, &p.frames[0]);
  const parcel sent = take(p.grid, NULL);
  int32_t keys[6] = {5, 5, 5, 5, 5, 5};
  INVALID(vh_grid_add_blocks(p.grid, keys, 2, sent.sums));
  CHECK_MESSAGE("repeats");
  keys[4] = VH_MAX_BLOCK_KEY + 1;
  INVALID(vh_grid_add_blocks(p.grid, keys, 2, sent.sums));
  sent.sums[1024 + 300] = 255; /* a distance without a sample */
  INVALID(vh_grid_add_blocks(p.grid, sent.keys, sent.count, sent.sums));
  CHECK_MESSAGE("impossible");
  INVALID(vh_grid_add_blocks(p.grid, NULL, 1, sent.sums));
  INVALID(vh_grid_get_blocks(p.grid, keys, 1, NULL));
  vh_mesh_part *part = NULL;
  INVALID(vh_grid_extract_part(p.grid, NULL, &(vh_block_box){{0, 1, 0}, {0}}, &part));
  pair_check(&p);

  size_t observed = 1;
  OK(vh_grid_remove_frame(p.grid, &p.frames[0]));
  OK(vh_grid_list_blocks(p.grid, VH_BLOCKS_OBSERVED, keys, 2, &observed));
  CHECK_EQUAL(observed, 0);
  parcel_free(take(p.grid, NULL)), parcel_free(sent), pair_close(&p);
}

/* ---- Files ---- */

static const void *next_of(void *user, int32_t key[3]) {
  parcel *rest = user;
  if (!rest->count--) return NULL;
  memcpy(key, rest->keys, 12);
  rest->keys += 3, rest->sums += 1024;
  return rest->sums - 1024;
}

TEST_BOTH(blocks, a_file_is_saved_from_a_series_and_loaded_in_shares) {
  const noise random = {3, 40};
  const recipe box = {VOXEL_M, 4, false, {-4, -3, -2}, {3, 3, 4}, noise_rule, &random};
  vh_grid *whole = crafted_grid(context, &box),
          *sum = open_grid(context, VOXEL_M, (vh_grid_options){0});
  const path file = temporary_path("series.vhg");
  const parcel all = take(whole, NULL);
  parcel rest = all;
  vh_block_series series = {sizeof series, all.count + 1, 5, next_of, &rest};
  INVALID(vh_grid_save_blocks(sum, &series, file.text));
  CHECK_TRUE(remove(file.text) != 0);
  rest = all, series.count = all.count;
  OK(vh_grid_save_blocks(sum, &series, file.text));

  vh_grid *share = NULL;
  INVALID(vh_grid_load_part(context, file.text, 4, 4, NULL, &share));
  for (int part = 0; part < 4; part++) {
    OK(vh_grid_load_part(context, file.text, part, 4, NULL, &share));
    CHECK_TRUE(stats_of(share).blocks - all.count / 4 <= 1);
    OK(vh_grid_merge(sum, share, NULL));
    vh_grid_destroy(share);
  }
  check_same_voxels(sum, whole);
  CHECK_EQUAL(stats_of(sum).halvings, 5);
  blob written;
  written.data = read_file(file.text, &written.count);
  check_saves_as(sum, written);
  CHECK_EQUAL(remove(file.text), 0);
  parcel_free(all), vh_grid_destroy(whole), vh_grid_destroy(sum);
}

/* ---- Parts ---- */

enum { BOXES = 8, MOST_PIECES = 512 };

typedef struct placed_piece {
  uint64_t code;
  const vh_mesh *mesh;
  const vh_mesh_piece *piece;
} placed_piece;

static int by_code(const void *a, const void *b) {
  const uint64_t p = ((const placed_piece *)a)->code, q = ((const placed_piece *)b)->code;
  return (p > q) - (p < q);
}

static vh_mesh_part *mesh_octant(vh_context *context, const vh_grid *whole, int octant,
                                 const vh_mesh_options *options) {
  vh_block_box box;
  for (int a = 0; a < 3; a++) {
    box.min[a] = octant >> a & 1 ? a - 1 : INT32_MIN;
    box.max[a] = octant >> a & 1 ? INT32_MAX : a - 1;
  }
  const parcel sent = take(whole, &box);
  vh_grid *own = open_grid(context, VOXEL_M, (vh_grid_options){.capacity = 1});
  vh_mesh_part *part = NULL;
  OK(vh_grid_add_blocks(own, sent.keys, sent.count, sent.sums));
  OK(vh_grid_extract_part(own, options, &box, &part));
  parcel_free(sent), vh_grid_destroy(own);
  return part;
}

static void renumber_part(vh_mesh_part *part, const placed_piece *all, size_t count) {
  int32_t firsts[MOST_PIECES] = {0};
  for (size_t i = 0; i < part->piece_count + part->borrowed_count; i++)
    for (size_t k = 0; k < count && all[k].code < code_of(part->pieces[i].key); k++)
      firsts[i] += (int32_t)all[k].piece->vertex_count;
  OK(vh_mesh_part_renumber(part, firsts));
  INVALID(vh_mesh_part_renumber(part, firsts));
}

static void check_parts_join(vh_context *context, vh_grid *whole, vh_mesh_options options) {
  vh_mesh *want = NULL;
  OK(vh_grid_extract_mesh(whole, &options, &want));
  vh_mesh_part *parts[BOXES];
  placed_piece all[MOST_PIECES];
  size_t count = 0, vertices = 0, triangles = 0;
  for (int b = 0; b < BOXES; b++) {
    const vh_mesh_part *part = parts[b] = mesh_octant(context, whole, b, &options);
    for (size_t i = 0; i < part->piece_count; i++)
      all[count++] = (placed_piece){code_of(part->pieces[i].key), &part->mesh, &part->pieces[i]};
  }
  qsort(all, count, sizeof *all, by_code);
  for (int b = 0; b < BOXES; b++) renumber_part(parts[b], all, count);
  for (size_t k = 0; k < count; k++) {
    const vh_mesh *got = all[k].mesh;
    const size_t v = all[k].piece->first_vertex, n = all[k].piece->vertex_count;
    const size_t t = all[k].piece->first_triangle, m = all[k].piece->triangle_count;
    CHECK_TRUE(vertices + n <= want->vertex_count && triangles + m <= want->triangle_count);
    CHECK_ROWS("positions", got->positions + 3 * v, want->positions + 3 * vertices, n, 12);
    CHECK_ROWS("normals", got->normals + 3 * v, want->normals + 3 * vertices, n, 12);
    CHECK_ROWS("colours", got->colors + 3 * v, want->colors + 3 * vertices, n, 3);
    if (m) CHECK_ROWS("triangles", got->triangles + 3 * t, want->triangles + 3 * triangles, m, 12);
    vertices += n, triangles += m;
  }
  CHECK_TRUE(vertices > 1000 && vertices == want->vertex_count);
  CHECK_EQUAL(triangles, want->triangle_count);
  for (int b = 0; b < BOXES; b++) vh_mesh_part_destroy(parts[b]);
  vh_mesh_destroy(want);
}

TEST_BOTH(blocks, parts_that_see_only_their_halo_join_into_the_whole_mesh) {
  const noise random = {7, 40};
  vh_grid *whole = crafted_grid(
      context, &(recipe){VOXEL_M, 4, false, {-4, -3, -2}, {2, 3, 4}, noise_rule, &random});
  check_parts_join(context, whole, (vh_mesh_options){sizeof(vh_mesh_options)});
  check_parts_join(context, whole,
                   (vh_mesh_options){sizeof(vh_mesh_options), 4, .points_only = true});
  vh_grid_destroy(whole);
}
