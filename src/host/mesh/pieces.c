/* The order of passes that mesh what has changed. */
#include <stdlib.h>

#include "mesh.h"

#define MOST_SPREADERS 16384

typedef struct owned_update {
  vh_mesh_update update; /* first, so that the caller's pointer is this struct's */
  vh_mesh_memory memory;
} owned_update;

/* ---- What the grid keeps between updates ---- */

/* 156 bytes for each index. With the signs kept, an update reads only changed blocks in full. */
static void lay_out_kept(vh_layout *layout, size_t capacity, vh_updating *job) {
  vh_mesher *mesher = &job->mesher;
  job->shown = vh_layout_take(layout, capacity, sizeof *job->shown);
  job->selected = vh_layout_take(layout, vh_word_count((uint32_t)capacity), sizeof(uint32_t));
  job->is_selected = vh_layout_take(layout, capacity, sizeof *job->is_selected);
  job->selected_count = vh_layout_take(layout, 1, sizeof *job->selected_count);
  job->removed_count = vh_layout_take(layout, 1, sizeof *job->removed_count);
  mesher->tiles = vh_layout_take(layout, vh_tiles_for((uint32_t)capacity), sizeof *mesher->tiles);
  mesher->signs = vh_layout_take(layout, VH_BLOCK_ROWS * capacity, sizeof *mesher->signs);
  mesher->listed = vh_layout_take(layout, capacity, sizeof *mesher->listed);
  mesher->places = vh_layout_take(layout, capacity, sizeof *mesher->places);
}

/* Takes that memory at the first update, and moves it once the grid has grown. */
static void attach_kept(vh_call *call, vh_piece_record *kept, size_t capacity, vh_updating *job) {
  lay_out_kept(&(vh_layout){kept->buffer.data, 0}, kept->capacity, job);
  if (kept->capacity == capacity) return;
  const vh_updating old = *job;
  vh_layout sizing = {0};
  lay_out_kept(&sizing, capacity, job);
  vh_buffer larger = vh_call_allocate(call, sizing.bytes);
  if (!larger.data) return;
  lay_out_kept(&(vh_layout){larger.data, 0}, capacity, job);
  vh_call_fill(call, larger.data, 0, larger.bytes);
  vh_call_copy(call, job->shown, old.shown, kept->capacity * sizeof *old.shown);
  vh_call_copy(call, job->mesher.signs, old.mesher.signs,
               kept->capacity * VH_BLOCK_ROWS * sizeof *old.mesher.signs);
  vh_call_release(call, &kept->buffer);
  kept->buffer = larger, kept->capacity = capacity;
}

/* ---- What the device tells the host of the pieces ---- */

/* On the context's board, the host reads it while the device writes the triangles. If the board is
 * taken or too small, it is copied. */
typedef struct report {
  uint64_t removed_count; /* from vh_pass_tell, which comes last */
  vh_piece_note notes[];  /* and after them the removed keys */
} report;

static size_t report_bytes(size_t places) {
  return sizeof(report) + places * (sizeof(vh_piece_note) + sizeof(int32_t[3]));
}

static bool is_on_board(const vh_call *call, const report *written) {
  return (const char *)written == call->context->mailbox->board;
}

/* Returns where the device is to write it, or NULL. */
static report *open_report(vh_call *call, size_t places) {
  vh_context *context = call->context;
  const size_t bytes = report_bytes(places);
  if (bytes <= sizeof context->mailbox->board && !vh_atomic_cas(&context->board_lock, 0, 1))
    return memset(context->mailbox->board, 0, sizeof(report));
  report *written = vh_call_temporary(call, bytes);
  vh_call_fill(call, written, 0, bytes); /* the unused keys are copied too */
  return written;
}

/* Waits for it, and returns where the host can read it. */
static report *await_report(vh_call *call, report *written, size_t places) {
  if (!vh_call_ok(call)) return NULL;
  if (is_on_board(call, written)) {
    call->context->backend->await(call, &written->removed_count);
    vh_atomic_cas(&call->context->board_lock, 1, 1); /* orders the reads that follow */
    return written;
  }
  report *copy = malloc(report_bytes(places));
  if (!copy) vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for %zu pieces", places);
  vh_call_copy_and_wait(call, copy, written, report_bytes(places));
  return copy;
}

static void close_report(vh_call *call, const report *written, report *read) {
  if (!is_on_board(call, written)) {
    free(read);
    return;
  }
  if (!vh_call_ok(call)) call->context->backend->wait(call); /* so that no write can come late */
  vh_unlock(&call->context->board_lock);
}

static int compare_keys(const void *a, const void *b) {
  const uint64_t p = vh_block_code(a), q = vh_block_code(b);
  return (p > q) - (p < q);
}

static void list_removed(vh_call *call, const void *keys, size_t count, vh_mesh_update *update) {
  if (!count) return;
  update->removed = malloc(count * sizeof(int32_t[3]));
  update->removed_count = count;
  if (update->removed)
    qsort(memcpy(update->removed, keys, count * sizeof(int32_t[3])), count, sizeof(int32_t[3]),
          compare_keys);
  else
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for %zu removed pieces", count);
}

static void list_pieces(vh_call *call, const vh_piece_note *notes, size_t count,
                        vh_mesh_update *update) {
  update->pieces = malloc(count * sizeof *update->pieces);
  if (!update->pieces) {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory to list %zu pieces", count);
    return;
  }
  uint32_t vertices = 0, triangles = 0;
  size_t listed = 0;
  for (const vh_piece_note *note = notes; note < notes + count; note++) {
    update->pieces[listed] = (vh_mesh_piece){{note->key[0], note->key[1], note->key[2]},
                                             vertices,
                                             note->vertices,
                                             triangles,
                                             note->triangles};
    listed += note->triangles != 0;
    vertices += note->vertices, triangles += note->triangles;
  }
  update->piece_count = listed;
}

/* ---- One update ---- */

static void select_blocks(vh_call *call, const vh_map *map, vh_updating *job) {
  const uint32_t capacity = map->storage.store.capacity;
  job->spreaders = VH_MIN(capacity, MOST_SPREADERS);
  vh_call_run_lanes(call, VH_PASS_spread_changes, job, job->spreaders);
  const vh_listing listing = {{job->selected, capacity, 0},
                              job->mesher.listed,
                              capacity,
                              job->selected_count,
                              map->storage.parts};
  VH_STEP(call, list, &listing);
  job->mesher.count = vh_read_word(call, job->selected_count);
}

static void make_pieces(vh_call *call, const vh_mesh_options *options, vh_updating *job,
                        owned_update *owned) {
  vh_mesher *mesher = &job->mesher;
  vh_mesh_update *update = &owned->update;
  const size_t places = mesher->count;
  vh_layout sizing = {0};
  vh_mesher_lay_out(&sizing, true, mesher);
  vh_mesher_lay_out(&(vh_layout){vh_call_temporary(call, sizing.bytes), 0}, true, mesher);
  report *written = open_report(call, places);
  if (!written) return;
  job->notes = written->notes, job->removed = (int32_t *)(written->notes + places);
  vh_mesher_count(call, true, mesher);
  vh_call_run(call, VH_PASS_describe_pieces, job, places);
  vh_call_run(call, VH_PASS_tell, &(vh_telling){job->removed_count, &written->removed_count}, 1);
  vh_mesher_write(call, true, options, mesher, &owned->memory);
  update->mesh = mesher->mesh;
  report *read = await_report(call, written, places);
  if (read && vh_call_ok(call)) {
    list_pieces(call, read->notes, places, update);
    list_removed(call, read->notes + places, (uint32_t)read->removed_count, update);
  }
  close_report(call, written, read);
}

static void update_mesh(vh_call *call, vh_grid *grid, const vh_mesh_options *options,
                        vh_updating *job, owned_update *owned) {
  const vh_mesher *mesher = &job->mesher;
  attach_kept(call, &grid->pieces, mesher->blocks.map.capacity, job);
  if (!vh_call_ok(call)) return;
  vh_grid_recall_changes(call, grid);
  if (grid->pieces.min_views != mesher->min_views) vh_mark_all_changed(call, grid);
  if (vh_call_ok(call)) grid->pieces.min_views = mesher->min_views;
  select_blocks(call, grid->map, job);
  if (mesher->count) make_pieces(call, options, job, owned);
  vh_call_run(call, VH_PASS_settle_pieces, job,
              VH_MAX(mesher->count, vh_word_count(mesher->blocks.map.capacity)));
}

vh_status vh_grid_update_mesh(vh_grid *grid, const vh_mesh_options *options,
                              vh_mesh_update **update) {
  VH_NOT_NULL(update);
  *update = NULL;
  VH_NOT_NULL(grid);
  VH_USE_WHOLE(grid, VH_READS);
  vh_mesh_options given;
  vh_updating job = {0};
  VH_TRY(vh_mesher_start(grid, options, &given, &job.mesher));
  VH_REQUIRE(!given.points_only, "pieces repeat the vertices on their borders, so `points_only` "
                                 "is for vh_grid_extract_mesh alone");
  owned_update *owned = calloc(1, sizeof *owned);
  if (!owned) return vh_fail(VH_ERROR_OUT_OF_MEMORY, "no host memory for a mesh update");
  owned->memory.context = vh_context_hold(grid->map->context);
  vh_call call;
  vh_call_begin(&call, owned->memory.context);
  if (vh_call_refuse_capture(&call, "meshing")) update_mesh(&call, grid, &given, &job, owned);
  vh_status status = vh_call_end(&call);
  if (status == VH_OK)
    *update = &owned->update;
  else
    vh_mesh_update_destroy(&owned->update);
  return status;
}

void vh_mesh_update_destroy(vh_mesh_update *update) {
  if (!update) return;
  owned_update *owned = (owned_update *)update;
  vh_mesh_memory_destroy(&owned->memory);
  free(update->pieces), free(update->removed), free(owned);
}

/* ---- Users' own changes ---- */

vh_status vh_grid_mark_changed(vh_grid *grid, const int32_t *indices, size_t count) {
  VH_NOT_NULL(grid);
  VH_REQUIRE(indices || !count, "`indices` is NULL, but `count` is %zu", count);
  VH_REQUIRE(count <= VH_MAP_MAX_COUNT, "a batch of %zu is too long; the most is %d", count,
             VH_MAP_MAX_COUNT);
  VH_USE_WHOLE(grid, VH_KEYS);
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  const vh_marking job = {vh_blocks_of(grid),
                          vh_call_input(&call, indices, count * sizeof *indices, 4, "indices")};
  vh_call_run(&call, VH_PASS_mark_changed, &job, count);
  return vh_call_end(&call);
}

vh_status vh_grid_mark_all_changed(vh_grid *grid) {
  VH_NOT_NULL(grid);
  VH_USE_WHOLE(grid, VH_KEYS);
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_mark_all_changed(&call, grid);
  return vh_call_end(&call);
}
