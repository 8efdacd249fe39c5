/* Saving and loading a map. docs/formats.md defines the format: a header, the occupancy bitset,
 * the keys, each value buffer, and a CRC-32 of all that. */
#include <stdlib.h>

#include "host/archive.h"
#include "map.h"

static const vh_signature signature = {{'V', 'O', 'X', 'H', 'M', 'A', 'P', '\n'}, 1};

typedef struct header {
  vh_signature signature;
  uint32_t dims, coordinate_bytes;
  uint32_t size;
  uint32_t rows; /* the highest index in use, plus one */
  uint32_t reserved;
  uint32_t value_bytes[VH_MAP_MAX_BUFFERS];
} header;
_Static_assert(sizeof(header) == 96, "the header has no padding");

static uint32_t *allocate_bitset(vh_call *call, uint32_t rows) {
  uint32_t *bitset = calloc(vh_word_count(rows) + 1, sizeof *bitset);
  if (!bitset) vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory for a map's bitset");
  return bitset;
}

/* Free rows are written as zeros, so that a file holds nothing that was erased. */
static void write_column(vh_archive *archive, const char *column, size_t row_bytes, uint32_t rows,
                         const uint32_t *occupied) {
  for (size_t at = 0, total = rows * row_bytes; at < total; at += VH_CHUNK_BYTES) {
    size_t end = VH_MIN(at + VH_CHUNK_BYTES, total);
    if (!vh_call_copy_and_wait(archive->call, archive->chunk, column + at, end - at)) return;
    for (size_t row = at / row_bytes; row * row_bytes < end; row++) {
      if (occupied[row / 32] == UINT32_MAX) row |= 31;
      if (vh_bit_test(occupied, (uint32_t)row)) continue;
      size_t from = VH_MAX(row * row_bytes, at), to = VH_MIN((row + 1) * row_bytes, end);
      memset(archive->chunk + (from - at), 0, to - from);
    }
    vh_archive_write(archive, archive->chunk, end - at);
  }
}

static void write_map(vh_archive *archive, const vh_map *map) {
  vh_call *call = archive->call;
  const vh_store *store = &map->storage.store;
  header head = {.signature = signature,
                 .dims = (uint32_t)store->table.shape.dims,
                 .coordinate_bytes = (uint32_t)store->table.shape.width};
  head.size = vh_map_census(call, map).size;
  head.rows = vh_map_extent(call, map);
  for (int b = 0; b < VH_MAP_MAX_BUFFERS; b++)
    head.value_bytes[b] = (uint32_t)map->options.value_bytes[b];
  vh_archive_write(archive, &head, sizeof head);

  uint32_t *occupied = allocate_bitset(call, head.rows);
  if (!occupied) return;
  size_t bitset_bytes = vh_word_count(head.rows) * sizeof *occupied;
  vh_call_copy_and_wait(call, occupied, store->occupied, bitset_bytes);
  vh_archive_write(archive, occupied, bitset_bytes);
  for (int c = 0; c < map->column_count; c++)
    write_column(archive, map->storage.columns[c].data, vh_column_bytes(&map->options, c),
                 head.rows, occupied);
  free(occupied);
}

static vh_status save(const vh_map *map, vh_medium medium) {
  VH_NOT_NULL(map);
  vh_call call;
  vh_archive archive;
  vh_call_begin(&call, map->context);
  if (vh_archive_create(&archive, &call, medium)) {
    write_map(&archive, map);
    vh_archive_commit(&archive);
  }
  return vh_call_end(&call);
}

vh_status vh_map_save(const vh_map *map, const char *path) {
  VH_NOT_NULL(path);
  return save(map, (vh_medium){.path = path});
}

vh_status vh_map_serialize(const vh_map *map, vh_writer *write, void *user) {
  VH_NOT_NULL(write);
  return save(map, (vh_medium){.write = write, .user = user});
}

/* Reads the header into options, and checks it against the file's length and checksum. */
static bool read_header(vh_archive *archive, header *head, vh_map_options *stored) {
  if (!vh_archive_read_header(archive, &signature, "map", head, sizeof *head)) return false;
  const uint32_t width = head->coordinate_bytes;
  stored->dims = (int)VH_MIN(head->dims, VH_MAP_MAX_DIMS + 1);
  stored->key_type = width == 2 ? VH_KEY_INT16 : width == 8 ? VH_KEY_INT64 : VH_KEY_INT32;
  stored->capacity = VH_MAX(head->rows, 1);
  for (int b = 0; b < VH_MAP_MAX_BUFFERS; b++) stored->value_bytes[b] = head->value_bytes[b];
  if (head->reserved || !head->dims || head->size > head->rows ||
      vh_map_complete_options(stored) != VH_OK || (int)width != vh_shape_of(stored).width)
    return vh_archive_refuse_header(archive);

  uint64_t expected = sizeof *head + 4 * (uint64_t)vh_word_count(head->rows);
  for (int c = 0; c <= VH_MAP_MAX_BUFFERS; c++)
    expected += (uint64_t)head->rows * vh_column_bytes(stored, c);
  if (!vh_archive_expect(archive, expected) || !vh_archive_verify(archive)) return false;
  archive->position = sizeof *head;
  return true;
}

/* Gives the caller's options the file's shape. */
static bool merge_options(const vh_archive *archive, const vh_map_options *stored,
                          vh_map_options *given) {
  if ((given->dims && given->dims != stored->dims) ||
      ((given->dims || given->key_type) && given->key_type != stored->key_type) ||
      (given->value_bytes[0] &&
       memcmp(given->value_bytes, stored->value_bytes, sizeof stored->value_bytes) != 0))
    vh_call_fail(archive->call, VH_ERROR_INVALID_ARGUMENT,
                 "the options state another shape than %s has: keys of %d int%d, and a first value "
                 "buffer of %zu bytes; leave them zero to take the file's",
                 archive->path, stored->dims, 8 * vh_shape_of(stored).width,
                 stored->value_bytes[0]);
  given->dims = stored->dims;
  given->key_type = stored->key_type;
  given->capacity = VH_MAX(given->capacity, stored->capacity);
  memcpy(given->value_bytes, stored->value_bytes, sizeof stored->value_bytes);
  if (vh_call_ok(archive->call)) archive->call->status = vh_map_complete_options(given);
  return vh_call_ok(archive->call);
}

static void read_bitset(vh_archive *archive, const header *head, uint32_t *on_device) {
  const uint32_t words = vh_word_count(head->rows);
  uint32_t *occupied = allocate_bitset(archive->call, head->rows), count = 0;
  if (!occupied) return;
  vh_archive_read(archive, occupied, words * sizeof *occupied);
  for (uint32_t word = 0; word < words; word++) count += vh_popcount(occupied[word]);
  if (count != head->size || (words && occupied[words - 1] >> (head->rows - 1) % 32 != 1))
    vh_archive_refuse(archive, "is damaged: its bitset does not agree with its header");
  vh_call_copy_and_wait(archive->call, on_device, occupied, words * sizeof *occupied);
  free(occupied);
}

static void read_contents(vh_archive *archive, const header *head, vh_map *map) {
  vh_call *call = archive->call;
  read_bitset(archive, head, map->storage.store.occupied);
  for (int c = 0; c < map->column_count; c++) {
    char *column = map->storage.columns[c].data;
    size_t total = head->rows * vh_column_bytes(&map->options, c);
    for (size_t at = 0; at < total && vh_call_ok(call); at += VH_CHUNK_BYTES) {
      size_t count = VH_MIN(total - at, VH_CHUNK_BYTES);
      const bool is_staged = vh_call_is_remote(call, column);
      vh_archive_read(archive, is_staged ? (char *)archive->chunk : column + at, count);
      if (is_staged) vh_call_copy_and_wait(call, column + at, archive->chunk, count);
    }
  }
  uint32_t repeats = 0, *tally = vh_call_temporary(call, sizeof repeats);
  vh_call_fill(call, tally, 0, sizeof repeats);
  vh_map_center_on_keys(call, map, head->rows);
  vh_map_rebuild(call, map, head->size, head->rows, tally);
  if (vh_call_copy_and_wait(call, &repeats, tally, sizeof repeats) && repeats)
    vh_archive_refuse(archive, "is damaged: it holds a key twice");
}

static vh_status load(vh_context *context, vh_medium medium, const vh_map_options *options,
                      vh_map **map) {
  VH_NOT_NULL(map);
  *map = NULL;
  VH_NOT_NULL(context);
  VH_REQUIRE(medium.path || medium.bytes, "the `path` or `bytes` to load from is NULL");
  vh_map_options given, stored = {0};
  VH_TRY(VH_READ_STRUCT(vh_map_options, &given, options));
  vh_call call;
  vh_archive archive;
  vh_call_begin(&call, context);
  if (!vh_archive_open(&archive, &call, medium)) return vh_call_end(&call);
  header head = {0};
  vh_map *made = NULL;
  if (read_header(&archive, &head, &stored) && merge_options(&archive, &stored, &given))
    made = vh_map_new(&call, &given);
  if (made) read_contents(&archive, &head, made);
  vh_archive_close(&archive);
  if (vh_call_ok(&call))
    *map = made;
  else
    vh_map_delete(&call, made);
  return vh_call_end(&call);
}

vh_status vh_map_load(vh_context *context, const char *path, const vh_map_options *options,
                      vh_map **map) {
  return load(context, (vh_medium){.path = path}, options, map);
}

vh_status vh_map_deserialize(vh_context *context, const void *bytes, size_t count,
                             const vh_map_options *options, vh_map **map) {
  return load(context, (vh_medium){.bytes = bytes, .count = count}, options, map);
}
