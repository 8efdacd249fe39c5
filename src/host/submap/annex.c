#include "annex.h"

#define KEY_BYTES sizeof(int32_t[3])
#define REGION_BYTES (VH_REGION_WORDS * sizeof(uint32_t))

_Static_assert(sizeof(vh_annex) == 144, "the header has no padding");

/* ---- The header ---- */

vh_annex vh_annex_of(const vh_grid_options *options) {
  vh_annex annex = {options->free_space, options->carve, (uint16_t)options->max_weight,
                    (uint16_t)options->channel_count};
  for (size_t c = 0; c < options->channel_count; c++) {
    const vh_channel channel = vh_channel_completed(&options->channels[c]);
    annex.channels[c] = (vh_stored_channel){(uint16_t)channel.kind, (uint16_t)channel.cell_voxels,
                                            (uint32_t)channel.size, channel.max_value};
  }
  return annex;
}

static vh_channel channel_of(const vh_annex *annex, size_t number) {
  const vh_stored_channel *stored = &annex->channels[number];
  return (vh_channel){(vh_channel_kind)stored->kind, (int)VH_MIN(stored->size, INT32_MAX),
                      stored->cell_voxels, stored->max_value};
}

static vh_grid_options options_of(const vh_annex *annex, vh_channel *channels) {
  for (size_t c = 0; c < VH_MAX_CHANNELS; c++) channels[c] = channel_of(annex, c);
  return (vh_grid_options){.free_space = annex->free_space,
                           .carve = annex->carve,
                           .max_weight = annex->max_weight,
                           .channels = annex->channel_count ? channels : NULL,
                           .channel_count = annex->channel_count};
}

/* A header is valid if saving a grid of its options would write it. */
bool vh_annex_read_header(vh_archive *archive, vh_annex *annex) {
  if (!vh_archive_read(archive, annex, sizeof *annex)) return false;
  vh_channel channels[VH_MAX_CHANNELS];
  vh_grid_options options = options_of(annex, channels);
  if (vh_grid_complete_options(1, &options) != VH_OK || !vh_has_extras(&options))
    return vh_archive_refuse_header(archive);
  vh_annex again = vh_annex_of(&options);
  again.regions = options.free_space ? VH_MIN(annex->regions, VH_MAP_MAX_COUNT - 1) : 0;
  /* NOLINTNEXTLINE(bugprone-suspicious-memory-comparison,cert-exp42-c,cert-flp37-c): of bytes */
  return !memcmp(&again, annex, sizeof again) || vh_archive_refuse_header(archive);
}

vh_status vh_annex_set_options(const vh_annex *annex, const char *path, vh_grid_options *options,
                               vh_channel channels[VH_MAX_CHANNELS]) {
  const vh_grid_options stored = options_of(annex, channels);
  VH_TRY(vh_channels_check(options));
  VH_REQUIRE(
      !options->channel_count || !stored.channel_count || vh_channels_are_alike(options, &stored),
      "the options' channels differ from the %zu of %s; leave `channels` NULL to take the file's",
      stored.channel_count, path);
  if (stored.channel_count)
    options->channels = stored.channels, options->channel_count = stored.channel_count;
  if (!options->max_weight && (stored.carve || vh_is_capped(&stored)))
    options->max_weight = stored.max_weight;
  options->free_space |= stored.free_space, options->carve |= stored.carve;
  return VH_OK;
}

/* ---- The channels' part of a record ---- */

static vh_cells cells_of(const vh_annex *annex, size_t number) {
  const vh_channel channel = channel_of(annex, number);
  return vh_cells_shape(&channel);
}

size_t vh_annex_channel_bytes(const vh_annex *annex) {
  size_t bytes = 0;
  for (size_t c = 0; c < annex->channel_count; c++) bytes += cells_of(annex, c).row_bytes;
  return bytes;
}

VH_INLINE uint64_t impossible_cells_body(const vh_cells *cells, size_t begin, size_t end) {
  uint64_t count = 0;
  for (size_t cell = begin; cell < end; cell++)
    count += !vh_cell_is_possible(cells, 0, (uint32_t)cell);
  return count;
}
VH_VECTORISED(impossible_cells)

bool vh_annex_cells_are_possible(const vh_annex *annex, const char *rows) {
  for (size_t c = 0; c < annex->channel_count; c++) {
    vh_cells cells = cells_of(annex, c);
    cells.rows = (char *)rows;
    if (impossible_cells(&cells, 0, vh_cell_count(&cells))) return false;
    rows += cells.row_bytes;
  }
  return true;
}

void vh_annex_carry_cells(vh_call *call, const vh_grid *grid, size_t stored, const vh_packing *job,
                          size_t count) {
  if (!vh_call_ok(call)) return;
  vh_row_packing rows = {.packed = (uint32_t *)(job->records + vh_record_words(job->blocks.tints)),
                         .stride = 2 * job->record_words,
                         .order = job->order,
                         .first = job->first};
  for (size_t c = 0; c < grid->options.channel_count; c++) {
    const vh_cells cells = vh_cells_of(grid, c);
    if (c >= stored) {
      vh_call_fill(call, cells.rows + rows.first * cells.row_bytes, 0, count * cells.row_bytes);
      continue;
    }
    rows.column = (uint32_t *)cells.rows, rows.words = cells.row_bytes / 4;
    vh_call_run_lanes(call, VH_PASS_pack_rows, &rows, count);
    rows.packed += rows.words;
  }
}

/* ---- Free space: all the keys and then all the bits, a chunk at a time ---- */

static size_t bit_bytes(bool has_hits) { return (has_hits ? 2 : 1) * REGION_BYTES; }

uint64_t vh_annex_region_bytes(const vh_annex *annex, bool has_hits) {
  return annex->regions * (KEY_BYTES + bit_bytes(has_hits));
}

const vh_ordered *vh_order_regions(vh_call *call, const vh_grid *grid, uint64_t *count,
                                   bool *has_hits) {
  if (!grid->space.map) return NULL;
  const size_t end = vh_index_bound(call, grid->space.map);
  const size_t lanes = end << call->context->backend->lane_bits;
  vh_region_culling job = {.regions = vh_regions_of(grid->space.map),
                           .order = vh_call_temporary(call, end * sizeof(vh_ordered))};
  *count = vh_count_by_pass(call, VH_PASS_cull_regions, &job, lanes);
  job.counts_hits = true;
  *has_hits = vh_count_by_pass(call, VH_PASS_cull_regions, &job, lanes);
  vh_sort_blocks(call, job.order, end);
  return job.order;
}

static size_t rows_from(const vh_annex *annex, size_t row_bytes, size_t first) {
  return VH_MIN((size_t)annex->regions - first, VH_CHUNK_BYTES / row_bytes);
}

/* Packs rows of keys or of bits, or unpacks the latter. */
static void carry_rows(vh_call *call, const vh_map *map, vh_row_packing job, size_t count) {
  const bool are_keys = job.stride == KEY_BYTES / 4;
  job.words = are_keys ? job.stride : VH_REGION_WORDS;
  for (int b = 0; vh_call_ok(call) && (size_t)b < job.stride / job.words; b++) {
    job.column = (uint32_t *)(are_keys ? vh_map_keys(map) : vh_map_values(map, b));
    vh_call_run_lanes(call, VH_PASS_pack_rows, &job, count);
    job.packed += job.words;
  }
}

static vh_row_packing begin_rows(vh_call *call, const vh_annex *annex, size_t row_bytes) {
  return (vh_row_packing){.packed =
                              vh_call_temporary(call, rows_from(annex, row_bytes, 0) * row_bytes),
                          .stride = row_bytes / 4};
}

static void write_rows(vh_archive *archive, const vh_annex *annex, const vh_map *map,
                       size_t row_bytes, const vh_ordered *order) {
  vh_call *call = archive->call;
  vh_row_packing job = begin_rows(call, annex, row_bytes);
  job.order = order;
  for (size_t count; vh_call_ok(call) && (count = rows_from(annex, row_bytes, job.first));
       job.first += count) {
    carry_rows(call, map, job, count);
    vh_call_copy_and_wait(call, archive->chunk, job.packed, count * row_bytes);
    vh_archive_write(archive, archive->chunk, count * row_bytes);
  }
}

void vh_annex_write_regions(vh_archive *archive, const vh_annex *annex, bool has_hits,
                            const vh_grid *grid, const vh_ordered *order) {
  write_rows(archive, annex, grid->space.map, KEY_BYTES, order);
  write_rows(archive, annex, grid->space.map, bit_bytes(has_hits), order);
}

/* What is wrong with a key or a region's bits, or NULL. `least_code` carries the order of keys. */
static const char *fault_of(const void *row, size_t row_bytes, uint64_t *least_code) {
  static const char zeros[2 * REGION_BYTES];
  if (row_bytes != KEY_BYTES)
    return memcmp(row, zeros, row_bytes) ? NULL : "is damaged: a region is empty";
  const int32_t *key = row, limit = VH_BLOCK_KEY_LIMIT >> VH_REGION_BITS;
  for (int a = 0; a < 3; a++)
    if (key[a] < -limit || key[a] >= limit) return "is damaged: a region's key is out of range";
  if (vh_block_code(key) < *least_code) return "is damaged: a region's key is out of order";
  *least_code = vh_block_code(key) + 1;
  return NULL;
}

/* `map` may be NULL. Distinct keys take the indices 0, 1, ... of an empty one. */
static void read_rows(vh_archive *archive, const vh_annex *annex, vh_map *map, size_t row_bytes) {
  vh_call *call = archive->call;
  vh_row_packing job = map ? begin_rows(call, annex, row_bytes) : (vh_row_packing){0};
  uint64_t least_code = 0;
  for (size_t count; vh_call_ok(call) && (count = rows_from(annex, row_bytes, job.first));
       job.first += count) {
    vh_archive_read(archive, archive->chunk, count * row_bytes);
    for (size_t i = 0; i < count && vh_call_ok(call); i++) {
      const char *fault = fault_of(archive->chunk + i * row_bytes, row_bytes, &least_code);
      if (fault) vh_archive_refuse(archive, fault);
    }
    if (!map) continue;
    vh_call_copy_and_wait(call, job.packed, archive->chunk, count * row_bytes);
    if (row_bytes == KEY_BYTES)
      vh_add_keys(call, map, (const int32_t *)job.packed, NULL, count);
    else
      carry_rows(call, map, job, count);
  }
}

void vh_annex_read_regions(vh_archive *archive, const vh_annex *annex, bool has_hits,
                           vh_grid *grid) {
  vh_map *map = grid ? grid->space.map : NULL;
  read_rows(archive, annex, map, KEY_BYTES);
  read_rows(archive, annex, map, bit_bytes(has_hits));
}
