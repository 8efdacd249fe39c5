/* Saving and loading a grid. docs/formats.md defines the format: a header, a record for each block
 * that holds anything, in z, y, x order, and a CRC-32 of all that. A grid with extras has an annex
 * before the records. */
#include <voxhash/blocks.h>
#include <voxhash/submap.h>

#include "annex.h"

typedef struct header {
  vh_signature signature;
  uint32_t buffers; /* 1 for depth alone, 2 with colour */
  double voxel_size_m, truncation_voxels;
  uint64_t blocks, halvings;
  vh_annex annex; /* from version 2 */
} header;
_Static_assert(offsetof(header, annex) == 48, "the header has no padding");

static const vh_signature signature = {{'V', 'O', 'X', 'G', 'R', 'I', 'D', '\n'}, 3};

static size_t header_bytes(const header *head) {
  return head->signature.version < 2 ? offsetof(header, annex) : sizeof *head;
}

static bool has_hits(const header *head) { return head->signature.version >= 3; }

/* ---- Records, a chunk at a time ---- */

static size_t voxel_bytes(const header *head) { return 8 * vh_record_words(head->buffers == 2); }

static size_t record_bytes(const header *head) {
  return voxel_bytes(head) + vh_annex_channel_bytes(&head->annex);
}

static size_t records_from(const header *head, uint64_t first) {
  return (size_t)VH_MIN(head->blocks - first, VH_MAX(VH_CHUNK_BYTES / record_bytes(head), 1));
}

/* Tallies the voxels that are impossible << 32, and those that hold anything. */
VH_INLINE uint64_t tally_voxels_body(const uint64_t *const *buffers, size_t begin, size_t end) {
  const uint64_t *shapes = buffers[0], *tints = buffers[1];
  uint32_t impossible = 0, used = 0;
#pragma omp simd reduction(+ : impossible, used)
  for (size_t i = begin; i < end; i++) {
    impossible += !vh_voxel_is_possible((vh_voxel){shapes[i], tints[i]});
    used += shapes[i] != 0;
  }
  return (uint64_t)impossible << 32 | used;
}
VH_VECTORISED(tally_voxels)

/* What is wrong with a record's voxels and cells, or NULL. */
static const char *fault_of_sums(const header *head, const uint64_t *record) {
  static const uint64_t no_tints[VH_BLOCK_VOXELS];
  const uint64_t *shapes = record + VH_RECORD_KEY_WORDS;
  const uint64_t *buffers[2] = {shapes, head->buffers == 2 ? shapes + VH_BLOCK_VOXELS : no_tints};
  const uint64_t tally = tally_voxels(buffers, 0, VH_BLOCK_VOXELS);
  if (!vh_annex_cells_are_possible(&head->annex, (const char *)record + voxel_bytes(head)))
    return "has a channel's cell with impossible sums";
  return tally >> 32 ? "has a voxel with impossible sums" : tally ? NULL : "is empty";
}

static bool has_sound_sums(const void *head, const void *record) {
  return !fault_of_sums(head, record);
}

/* The same for its key. `least_code` carries the order from record to record. */
static const char *fault_of_key(const int32_t *key, uint64_t *least_code) {
  if (!vh_key_is_legal(key) || key[3]) return "has a key that is out of range";
  if (vh_block_code(key) < *least_code) return "is repeated or out of order";
  *least_code = vh_block_code(key) + 1;
  return NULL;
}

/* Checks the records in the archive's chunk. Users can write voxels, so saving checks too: it must
 * not replace a good file with one that will not load. */
static bool check_records(vh_archive *archive, const header *head, size_t count, bool saving,
                          uint64_t *least_code) {
  if (!vh_call_ok(archive->call)) return false;
  const size_t bytes = record_bytes(head);
  const size_t unsound = vh_archive_first_unsound(archive, count, bytes, has_sound_sums, head);
  for (size_t i = 0; i < count && vh_call_ok(archive->call); i++) {
    const void *record = archive->chunk + i * bytes;
    int32_t key[4];
    memcpy(key, record, sizeof key);
    const char *fault = fault_of_key(key, least_code);
    if (!fault && i == unsound) fault = fault_of_sums(head, record);
    if (!fault) continue;
    vh_call_fail(archive->call, saving ? VH_ERROR_INVALID_ARGUMENT : VH_ERROR_FORMAT,
                 "%s %s: block (%d, %d, %d) %s", archive->path,
                 saving ? "was not saved" : "is damaged", key[0], key[1], key[2], fault);
  }
  return vh_call_ok(archive->call);
}

/* Where a pass can reach a chunk of records. On the CPU that is the archive's own. */
static uint64_t *room_for_records(const vh_archive *archive, const header *head) {
  if (archive->call->context->device == VH_DEVICE_CPU) return (uint64_t *)archive->chunk;
  return vh_call_temporary(archive->call, records_from(head, 0) * record_bytes(head));
}

static void move_records(vh_call *call, void *to, const void *from, size_t bytes) {
  if (to != from) vh_call_copy_and_wait(call, to, from, bytes);
}

/* ---- Saving ---- */

static header header_of(const vh_grid *grid, uint64_t blocks) {
  header head = {.signature = signature,
                 .buffers = grid->options.depth_only ? 1 : 2,
                 .voxel_size_m = grid->voxel_size_m,
                 .truncation_voxels = grid->options.truncation_voxels,
                 .blocks = blocks,
                 .annex = vh_annex_of(&grid->options)};
  head.signature.version = vh_has_extras(&grid->options) ? 2 : 1;
  return head;
}

/* Writes all that comes before the records. */
static void write_front(vh_archive *archive, header head, const vh_grid *grid) {
  bool is_hit = false;
  const vh_ordered *regions = vh_order_regions(archive->call, grid, &head.annex.regions, &is_hit);
  if (is_hit) head.signature.version = 3;
  vh_archive_write(archive, &head, header_bytes(&head));
  vh_annex_write_regions(archive, &head.annex, is_hit, grid, regions);
  vh_archive_widen(archive, record_bytes(&head));
}

static void write_grid(vh_archive *archive, const vh_grid *grid) {
  vh_call *call = archive->call;
  vh_packing job = {.blocks = vh_blocks_of(grid)};
  header head = header_of(grid, vh_order_blocks(call, grid, &job));
  vh_call_copy_and_wait(call, &head.halvings, vh_halvings_of(grid), sizeof head.halvings);
  write_front(archive, head, grid);
  job.record_words = record_bytes(&head) / 8;
  job.records = room_for_records(archive, &head);
  uint64_t least_code = 0;
  for (size_t count; vh_call_ok(call) && (count = records_from(&head, job.first));
       job.first += (uint32_t)count) {
    vh_call_run_lanes(call, VH_PASS_pack, &job, count);
    vh_annex_carry_cells(call, grid, head.annex.channel_count, &job, count);
    move_records(call, archive->chunk, job.records, count * record_bytes(&head));
    check_records(archive, &head, count, true, &least_code);
    vh_archive_write(archive, archive->chunk, count * record_bytes(&head));
  }
}

static vh_status save(const vh_grid *grid, vh_medium medium) {
  VH_NOT_NULL(grid);
  VH_USE_WHOLE(grid, VH_READS);
  vh_call call;
  vh_archive archive;
  vh_call_begin(&call, grid->map->context);
  if (vh_archive_create(&archive, &call, medium)) {
    write_grid(&archive, grid);
    vh_archive_commit(&archive);
  }
  return vh_call_end(&call);
}

vh_status vh_grid_save(const vh_grid *grid, const char *path) {
  VH_NOT_NULL(path);
  return save(grid, (vh_medium){.path = path});
}

vh_status vh_grid_serialize(const vh_grid *grid, vh_writer *write, void *user) {
  VH_NOT_NULL(write);
  return save(grid, (vh_medium){.write = write, .user = user});
}

static void write_series(vh_archive *archive, const header *head, const vh_grid *like,
                         const vh_block_series *series) {
  const size_t bytes = record_bytes(head);
  write_front(archive, *head, like);
  uint64_t least_code = 0;
  for (size_t first = 0, count; vh_call_ok(archive->call) && (count = records_from(head, first));
       first += count) {
    for (size_t i = 0; i < count; i++) {
      int32_t key[4] = {0};
      const void *sums = series->next(series->user, key);
      if (!sums) {
        vh_call_fail(archive->call, VH_ERROR_INVALID_ARGUMENT,
                     "%s was not saved: `next` gave up after %zu of %zu blocks", archive->path,
                     first + i, series->count);
        return;
      }
      memcpy(archive->chunk + i * bytes, key, sizeof key);
      memcpy(archive->chunk + i * bytes + sizeof key, sums, bytes - sizeof key);
    }
    check_records(archive, head, count, true, &least_code);
    vh_archive_write(archive, archive->chunk, count * bytes);
  }
}

vh_status vh_grid_save_blocks(const vh_grid *like, const vh_block_series *series,
                              const char *path) {
  VH_NOT_NULL(like);
  VH_NOT_NULL(path);
  vh_block_series given;
  VH_TRY(VH_READ_STRUCT(vh_block_series, &given, series));
  VH_REQUIRE(given.next, "the series has no `next`");
  VH_REQUIRE(given.count <= VH_MAP_MAX_COUNT, "%zu blocks are too many for a file; the most is %d",
             given.count, VH_MAP_MAX_COUNT);
  VH_USE_WHOLE(like, VH_KEYS);
  header head = header_of(like, given.count);
  head.halvings = given.halvings;
  vh_call call;
  vh_archive archive;
  vh_call_begin(&call, like->map->context);
  if (vh_archive_create(&archive, &call, (vh_medium){.path = path})) {
    write_series(&archive, &head, like, &given);
    vh_archive_commit(&archive);
  }
  return vh_call_end(&call);
}

/* ---- Loading ---- */

/* Reads the header, and checks it against the file's length. */
static bool read_header(vh_archive *archive, header *head) {
  if (!vh_archive_read_header(archive, &signature, "grid", head, offsetof(header, annex)))
    return false;
  vh_grid_options stored = {.truncation_voxels = head->truncation_voxels};
  if (head->buffers < 1 || head->buffers > 2 || head->blocks > VH_MAP_MAX_COUNT ||
      head->truncation_voxels == 0 ||
      vh_grid_complete_options(head->voxel_size_m, &stored) != VH_OK)
    return vh_archive_refuse_header(archive);
  if (head->signature.version >= 2 && !vh_annex_read_header(archive, &head->annex)) return false;
  return vh_archive_expect(archive, header_bytes(head) +
                                        vh_annex_region_bytes(&head->annex, has_hits(head)) +
                                        head->blocks * record_bytes(head));
}

/* Checks the header's number of records after the first `skipped` and, given a grid, puts them
 * there, with the free space if it `takes_space`. */
static bool read_records(vh_archive *archive, const header *head, uint64_t skipped, vh_grid *grid,
                         bool takes_space) {
  vh_call *call = archive->call;
  vh_packing job = {.record_words = record_bytes(head) / 8};
  archive->position = header_bytes(head);
  vh_annex_read_regions(archive, &head->annex, has_hits(head), takes_space ? grid : NULL);
  archive->position += skipped * record_bytes(head);
  if (head->blocks) vh_archive_widen(archive, record_bytes(head));
  if (grid) job.blocks = vh_blocks_of(grid), job.records = room_for_records(archive, head);
  uint64_t least_code = 0;
  for (size_t count; vh_call_ok(call) && (count = records_from(head, job.first));
       job.first += (uint32_t)count) {
    vh_archive_read(archive, archive->chunk, count * record_bytes(head));
    if (!check_records(archive, head, count, false, &least_code) || !grid) continue;
    move_records(call, job.records, archive->chunk, count * record_bytes(head));
    vh_call_run_lanes(call, VH_PASS_unpack, &job, count);
    vh_annex_carry_cells(call, grid, head->annex.channel_count, &job, count);
  }
  return vh_call_ok(call);
}

/* Reads the whole file once, before any memory is taken for it. */
static bool check_contents(vh_archive *archive, const header *head) {
  read_records(archive, head, 0, NULL, false);
  return vh_archive_verify(archive);
}

/* An empty grid with the file's shape and room for its blocks. */
static vh_status create_for(const vh_archive *archive, const header *head, vh_grid_options options,
                            vh_grid **grid) {
  VH_REQUIRE(
      (options.truncation_voxels == 0 || options.truncation_voxels == head->truncation_voxels) &&
          (!options.depth_only || head->buffers == 1),
      "the options disagree with %s, which has a truncation of %g voxels and %s; leave "
      "`truncation_voxels` and `depth_only` zero to take the file's",
      archive->path, head->truncation_voxels, head->buffers == 1 ? "no colour" : "colour");
  options.struct_size = sizeof options;
  options.truncation_voxels = head->truncation_voxels;
  options.depth_only = head->buffers == 1;
  vh_channel channels[VH_MAX_CHANNELS];
  VH_TRY(vh_annex_set_options(&head->annex, archive->path, &options, channels));
  VH_TRY(vh_grid_complete_options(head->voxel_size_m, &options));
  options.capacity = VH_MAX(options.capacity, (size_t)head->blocks);
  options.free_space_capacity = VH_MAX(options.free_space_capacity, (size_t)head->annex.regions);
  return vh_grid_create(archive->call->context, head->voxel_size_m, &options, grid);
}

/* Makes the header that of one of `parts` shares, and returns the records before it. */
static uint64_t take_share(header *head, int part, int parts) {
  const uint64_t first = head->blocks * (uint64_t)part / (uint64_t)parts;
  head->blocks = head->blocks * (uint64_t)(part + 1) / (uint64_t)parts - first;
  if (part) head->halvings = 0;
  return first;
}

typedef struct loading {
  vh_medium medium;
  int part, parts;
} loading;

static vh_status load(vh_context *context, vh_grid_options given, const void *recipe,
                      vh_grid **grid) {
  const loading *asked = recipe;
  const vh_medium medium = asked->medium;
  const int part = asked->part, parts = asked->parts;
  VH_REQUIRE(part >= 0 && part < parts, "there is no part %d of %d; count from 0", part, parts);
  VH_REQUIRE(medium.path || medium.bytes, "the `path` or `bytes` to load from is NULL");
  vh_call call;
  vh_archive archive;
  vh_call_begin(&call, context);
  if (!vh_archive_open(&archive, &call, medium)) return vh_call_end(&call);
  header head = {0};
  vh_grid *made = NULL;
  uint64_t skipped = 0;
  if (read_header(&archive, &head) && check_contents(&archive, &head)) {
    skipped = take_share(&head, part, parts);
    call.status = create_for(&archive, &head, given, &made);
  }
  if (made && read_records(&archive, &head, skipped, made, !part)) {
    vh_map_rebuild(&call, made->map, (uint32_t)head.blocks, (uint32_t)head.blocks, NULL);
    vh_call_copy_and_wait(&call, vh_halvings_of(made), &head.halvings, sizeof head.halvings);
  }
  vh_archive_close(&archive);
  const vh_status status = vh_call_end(&call);
  if (status == VH_OK)
    *grid = made;
  else
    vh_grid_destroy(made);
  return status;
}

vh_status vh_grid_load(vh_context *context, const char *path, const vh_grid_options *options,
                       vh_grid **grid) {
  return vh_grid_load_part(context, path, 0, 1, options, grid);
}

vh_status vh_grid_load_part(vh_context *context, const char *path, int part, int parts,
                            const vh_grid_options *options, vh_grid **grid) {
  return vh_grid_make(context, options, load, &(loading){{.path = path}, part, parts}, grid);
}

vh_status vh_grid_deserialize(vh_context *context, const void *bytes, size_t count,
                              const vh_grid_options *options, vh_grid **grid) {
  const loading whole = {{.bytes = bytes, .count = count}, 0, 1};
  return vh_grid_make(context, options, load, &whole, grid);
}
