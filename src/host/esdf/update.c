/* The order of passes that bring a distance field up to date.
 *
 * Each stage learns which tiles are due and which are missing, waits for those two counts, adds the
 * missing ones and computes. Queries read only the last stage and the signs, and both are written
 * after the last allocation. */
#include "esdf.h"

#include "host/space/space.h"

#define LEAST_WISH_ROOM 1024

static int stage_of(int queue) { return queue == VH_UNREAD_QUEUE ? 0 : queue; }

static size_t capacity_of(const vh_esdf *esdf, int queue) {
  return vh_map_capacity(esdf->stages[stage_of(queue)]);
}

static vh_queue queue_of(const vh_esdf *esdf, int queue) {
  vh_esdf_counts *counts = esdf->counts.data;
  return (vh_queue){esdf->queues[queue].data, &counts->queued[queue],
                    queue == VH_UNREAD_QUEUE ? VH_TILE_UNREAD : VH_TILE_DUE};
}

static void extend_queue(vh_call *call, vh_esdf *esdf, int queue, size_t tiles) {
  vh_call_extend(call, &esdf->queues[queue], tiles * sizeof(uint32_t));
}

static void lay_out_wishes(vh_layout *layout, size_t room, vh_tile_list *list) {
  list->agenda.wishes.keys = vh_layout_take(layout, room, sizeof(int32_t[3]));
  list->indices = vh_layout_take(layout, room, sizeof *list->indices);
  list->is_new = vh_layout_take(layout, room, sizeof *list->is_new);
}

static void make_wish_room(vh_call *call, vh_esdf *esdf, size_t room) {
  if (room <= esdf->wish_room || !vh_call_ok(call)) return;
  vh_layout sizing = {0};
  lay_out_wishes(&sizing, room, &(vh_tile_list){0});
  vh_call_provide(call, &esdf->wishes, sizing.bytes);
  esdf->wish_room = vh_call_ok(call) ? room : 0;
}

/* Holds until the stage, the queue or the wishes next grow. */
static vh_tile_list list_of(const vh_esdf *esdf, int queue) {
  vh_esdf_counts *counts = esdf->counts.data;
  vh_tile_list list = {.agenda = {vh_tiles_of(esdf, stage_of(queue)),
                                  queue_of(esdf, queue),
                                  {NULL, &counts->wishes, (uint32_t)esdf->wish_room}}};
  lay_out_wishes(&(vh_layout){esdf->wishes.data, 0}, esdf->wish_room, &list);
  return list;
}

/* ---- Choosing a stage's tiles ---- */

/* Spare tiles stay until their room is wanted: at the fringe, the next frame often brings them
 * back. */
static void drop_spare_tiles(vh_call *call, vh_esdf *esdf, int queue) {
  const size_t capacity = capacity_of(esdf, queue);
  vh_tile_list list = list_of(esdf, queue);
  vh_buffer spare = vh_call_allocate(call, capacity * sizeof *list.indices);
  list.indices = spare.data;
  vh_call_run(call, VH_PASS_esdf_cull, &list, capacity);
  vh_map_remove(call, esdf->stages[stage_of(queue)],
                &(vh_source){.data = spare.data, .count = (uint32_t)capacity});
  vh_call_release(call, &spare);
}

static void grant_wishes(vh_call *call, vh_esdf *esdf, int queue, size_t queued, uint32_t wishes) {
  vh_map *map = esdf->stages[stage_of(queue)];
  extend_queue(call, esdf, queue, queued + wishes);
  if (map->most_size && map->most_size + wishes > vh_map_capacity(map))
    drop_spare_tiles(call, esdf, queue);
  vh_tile_list list = list_of(esdf, queue);
  const vh_source keys = {
      .data = list.agenda.wishes.keys, .count = wishes, .form = vh_form_of(3, VH_FROM_KEYS)};
  if (!vh_call_ok(call)) return;
  vh_map_add(call, map, VH_MAP_ACTIVATE, &keys,
             &(vh_batch){.indices = (int32_t *)list.indices, .is_new = list.is_new});
  list = list_of(esdf, queue);
  vh_call_run(call, VH_PASS_esdf_enlist, &list, wishes);
}

/* Runs a pass that fills `agenda`, a part of its job, and adds the tiles that it asks for. Returns
 * at least the length of the queue. The pass may run twice, and queues no tile again. */
static size_t choose(vh_call *call, vh_esdf *esdf, int queue, vh_pass pass, const void *job,
                     size_t elements, vh_agenda *agenda) {
  uint32_t queued = 0, wishes = 0;
  do {
    make_wish_room(call, esdf, VH_MAX(wishes + (size_t)wishes / 2, LEAST_WISH_ROOM));
    vh_tile_list list = list_of(esdf, queue);
    *agenda = list.agenda;
    vh_call_run(call, pass, job, elements);
    list.answer = vh_call_ask(call);
    vh_call_run(call, VH_PASS_esdf_tell, &list, 1);
    const uint64_t answer = vh_call_await(call, list.answer);
    queued = (uint32_t)answer, wishes = (uint32_t)(answer >> 32) & INT32_MAX;
  } while (wishes > esdf->wish_room);
  if (wishes) grant_wishes(call, esdf, queue, queued, wishes);
  *agenda = list_of(esdf, queue).agenda;
  return vh_call_ok(call) ? (size_t)queued + wishes : 0;
}

static void open_queues(vh_call *call, vh_esdf *esdf, bool thorough) {
  vh_call_fill(call, esdf->counts.data, 0, esdf->counts.bytes);
  for (int queue = 0; queue < VH_QUEUES; queue++) {
    extend_queue(call, esdf, queue, capacity_of(esdf, queue));
    const vh_tile_list list = list_of(esdf, queue);
    if (thorough && queue < VH_ESDF_STAGES)
      vh_call_run(call, VH_PASS_esdf_requeue, &list.agenda, capacity_of(esdf, queue));
  }
}

/* ---- The stages. Each returns at least the number of tiles that it computed. ---- */

static size_t find_surface(vh_call *call, vh_esdf *esdf, uint64_t fresh_from, vh_surfacing *job) {
  vh_grid *grid = vh_whole_of(esdf->grid);
  vh_grid_stamp_changes(call, grid);
  *job = (vh_surfacing){.likenesses = vh_likenesses_of(esdf),
                        .blocks = vh_blocks_of(grid),
                        .regions = vh_regions_of(grid->space.map),
                        .stamps = grid->log.stamps.data,
                        .fresh_from = fresh_from,
                        .min_views = esdf->min_views,
                        .full_nearness = vh_full_nearness(esdf),
                        .half_voxel = (uint32_t)(vh_levels_per_voxel(grid) / 2)};
  const size_t blocks =
      VH_MAX(job->blocks.map.capacity, (size_t)job->regions.map.capacity * VH_REGION_BLOCKS);
  const size_t indices = VH_MAX(blocks, capacity_of(esdf, 0));
  const size_t unread =
      choose(call, esdf, VH_UNREAD_QUEUE, VH_PASS_esdf_notice, job, indices, &job->agenda);
  const size_t capacity = capacity_of(esdf, 0);
  const size_t due = fresh_from ? VH_MIN(7 * unread, capacity) : capacity;
  extend_queue(call, esdf, 0, capacity);
  job->likenesses = vh_likenesses_of(esdf);
  job->due = queue_of(esdf, 0);
  vh_call_run_lanes(call, VH_PASS_esdf_read, job, unread);
  vh_call_run_lanes(call, VH_PASS_esdf_surface, job, due);
  return due;
}

static size_t sweep(vh_call *call, vh_esdf *esdf, int stage, size_t sources, bool thorough) {
  if (!sources && !thorough) return 0;
  vh_sweeping job = {.from = vh_tiles_of(esdf, stage - 1),
                     .computed = queue_of(esdf, stage - 1),
                     .axis = 3 - stage,
                     .reach = (int)(esdf->radius + 6) / 8,
                     .thorough = thorough};
  const size_t due = choose(call, esdf, stage, VH_PASS_esdf_spread, &job,
                            sources << call->context->backend->lane_bits, &job.to);
  if (due) call->context->backend->sweep(call, &job, due);
  return due;
}

static void update(vh_call *call, vh_esdf *esdf) {
  const uint64_t fresh_from = esdf->fresh_from;
  esdf->fresh_from = 0;
  open_queues(call, esdf, !fresh_from);
  vh_surfacing surfacing;
  const size_t surface_tiles = find_surface(call, esdf, fresh_from, &surfacing);
  size_t computed = surface_tiles;
  for (int stage = 1; stage < VH_ESDF_STAGES; stage++)
    computed = sweep(call, esdf, stage, computed, !fresh_from);
  vh_call_run(call, VH_PASS_esdf_sign, &surfacing, surface_tiles * VH_TILE_ROWS);
  if (vh_call_ok(call)) esdf->fresh_from = vh_whole_of(esdf->grid)->log.now + 1;
}

vh_status vh_esdf_update(vh_esdf *esdf) {
  VH_NOT_NULL(esdf);
  if (esdf->grid->pager) VH_TRY(vh_pager_settle(esdf->grid->pager, VH_READS));
  vh_call call;
  vh_call_begin(&call, esdf->context);
  if (vh_call_refuse_capture(&call, "the update of a distance field")) update(&call, esdf);
  return vh_call_end(&call);
}
