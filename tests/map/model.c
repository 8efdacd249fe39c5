#include "model.h"

typedef union any_key {
  int16_t narrow[VH_MAP_MAX_DIMS];
  int32_t middle[VH_MAP_MAX_DIMS];
  int64_t wide[VH_MAP_MAX_DIMS];
} any_key;

static uint8_t *key_at(const map_model *m, size_t index) {
  return m->keys + index * vh_key_bytes(m->shape);
}

static uint8_t *value_at(const map_model *m, int buffer, size_t index) {
  return m->values[buffer] + index * m->value_bytes[buffer];
}

static int32_t *chain_of(const map_model *m, const void *key) {
  uint64_t hash = 0;
  for (int a = 0; a < m->shape.dims; a++)
    hash = scramble(hash + (uint64_t)get_coordinate(m->shape, key, (size_t)a) + 1);
  return &m->heads[hash & (m->room - 1)];
}

static void link_index(map_model *m, size_t index) {
  int32_t *head = chain_of(m, key_at(m, index));
  m->next[index] = *head;
  *head = (int32_t)index;
}

static void link_all(map_model *m) {
  memset(m->heads, 0xff, m->room * sizeof *m->heads);
  for (size_t i = 0; i < m->room; i++)
    if (m->used[i]) link_index(m, i);
}

static void *lengthened(void *old, size_t old_count, size_t count, size_t bytes_each) {
  void *array = allocate(count, bytes_each);
  if (old) memcpy(array, old, old_count * bytes_each);
  free(old);
  return array;
}

static void make_room(map_model *m, size_t room) {
  m->used = lengthened(m->used, m->room, room, sizeof *m->used);
  m->heads = lengthened(m->heads, 0, room, sizeof *m->heads);
  m->next = lengthened(m->next, 0, room, sizeof *m->next);
  m->keys = lengthened(m->keys, m->room, room, vh_key_bytes(m->shape));
  for (int b = 0; b < m->buffers; b++)
    m->values[b] = lengthened(m->values[b], m->room, room, m->value_bytes[b]);
  m->room = room;
  link_all(m);
}

map_model model_create(const vh_map_options *options) {
  static const int widths[] = {[VH_KEY_INT16] = 2, [VH_KEY_INT32] = 4, [VH_KEY_INT64] = 8};
  map_model m = {.shape = {options->dims, widths[options->key_type]}};
  memcpy(m.value_bytes, options->value_bytes, sizeof m.value_bytes);
  while (m.buffers < VH_MAP_MAX_BUFFERS && m.value_bytes[m.buffers]) m.buffers++;
  size_t room = 16;
  while (room < options->capacity) room *= 2;
  make_room(&m, room);
  return m;
}

void model_destroy(map_model *m) {
  for (int b = 0; b < m->buffers; b++) free(m->values[b]);
  free(m->used), free(m->heads), free(m->next), free(m->keys);
}

int32_t model_find(const map_model *m, const void *key) {
  int32_t index = *chain_of(m, key);
  while (index >= 0 && memcmp(key_at(m, (size_t)index), key, vh_key_bytes(m->shape)) != 0)
    index = m->next[index];
  return index;
}

static int32_t add(map_model *m, const void *key) {
  if (m->size == m->room) make_room(m, 2 * m->room);
  while (m->used[m->first_free]) m->first_free++;
  size_t index = m->first_free;
  m->used[index] = true;
  m->size++;
  memcpy(key_at(m, index), key, vh_key_bytes(m->shape));
  for (int b = 0; b < m->buffers; b++) memset(value_at(m, b, index), 0, m->value_bytes[b]);
  link_index(m, index);
  return (int32_t)index;
}

static void drop(map_model *m, int32_t index) {
  if (index < 0 || (size_t)index >= m->room || !m->used[index]) return;
  int32_t *link = chain_of(m, key_at(m, (size_t)index));
  while (*link != index) link = &m->next[*link];
  *link = m->next[index];
  m->used[index] = false;
  m->size--;
  m->first_free = VH_MIN(m->first_free, (size_t)index);
}

static bool is_left_out(const vh_batch *batch, size_t i) {
  return (batch->mask && !batch->mask[i]) ||
         (batch->live_count && (int64_t)i >= *batch->live_count);
}

/* Returns false for an entry that has no key. */
static bool entry_key(vh_shape shape, const vh_batch *batch, size_t i, any_key *key) {
  if (is_left_out(batch, i)) return false;
  if (!batch->points) {
    memcpy(key, (const char *)batch->keys + i * vh_key_bytes(shape), vh_key_bytes(shape));
    return true;
  }
  double end = (double)(UINT64_C(1) << (8 * shape.width - 1));
  for (size_t a = 0, dims = (size_t)shape.dims; a < dims; a++) {
    float cell = floorf(batch->points[i * dims + a] / batch->voxel_size_m);
    if (!(cell >= -end && cell < end)) return false;
    set_coordinate(shape, key, a, (int64_t)cell);
  }
  return true;
}

/* Row `number` of the 6, 26 or 27 offsets that a NULL list stands for. */
static void stencil_offset(int dims, size_t count, size_t number, int32_t *offset) {
  static const size_t faces[6] = {4, 10, 12, 14, 16, 22};
  size_t cell = count == 6 ? faces[number] : number + (count == 26 && number >= 13);
  memset(offset, 0, (size_t)dims * sizeof *offset);
  for (int a = dims - 3; a < dims; a++, cell /= 3) offset[a] = (int32_t)(cell % 3) - 1;
}

static int32_t find_neighbor(const map_model *m, const any_key *key, const int32_t *offset) {
  int64_t largest = largest_coordinate(m->shape), sum;
  any_key moved = {.wide = {0}};
  for (size_t a = 0; a < (size_t)m->shape.dims; a++) {
    if (__builtin_add_overflow(get_coordinate(m->shape, key, a), offset[a], &sum)) return -1;
    if (sum > largest || sum < -largest - 1) return -1;
    set_coordinate(m->shape, &moved, a, sum);
  }
  return model_find(m, &moved);
}

static void find_neighbors(const map_model *m, const vh_batch *batch) {
  size_t columns = batch->offset_count, dims = (size_t)m->shape.dims;
  int32_t stencil[27 * VH_MAP_MAX_DIMS];
  const int32_t *offsets = batch->offsets ? batch->offsets : stencil;
  for (size_t j = 0; j < columns && !batch->offsets; j++)
    stencil_offset(m->shape.dims, columns, j, stencil + j * dims);
  for (size_t i = 0; i < batch->count; i++) {
    any_key key = {.wide = {0}};
    bool live = entry_key(m->shape, batch, i, &key);
    for (size_t j = 0; j < columns; j++)
      batch->indices[i * columns + j] = live ? find_neighbor(m, &key, offsets + j * dims) : -1;
  }
}

static void look_up(map_model *m, const vh_batch *batch, bool add_absent) {
  for (size_t i = 0; i < batch->count; i++) {
    any_key key = {.wide = {0}};
    bool live = entry_key(m->shape, batch, i, &key);
    batch->indices[i] = live ? model_find(m, &key) : -1;
    batch->is_new[i] = add_absent && live && batch->indices[i] < 0;
    if (batch->is_new[i]) batch->indices[i] = add(m, &key);
  }
}

/* Backwards, so that a key's first appearance is written last. */
static void store_values(map_model *m, const vh_batch *batch, bool old_keys_too) {
  for (int b = 0; b < m->buffers; b++) {
    const char *values = batch->values[b];
    for (size_t i = batch->count; values && i--;)
      if (batch->is_new[i] || (old_keys_too && batch->indices[i] >= 0))
        memcpy(value_at(m, b, (size_t)batch->indices[i]), values + i * m->value_bytes[b],
               m->value_bytes[b]);
  }
}

static void undo(map_model *m, const vh_batch *batch) {
  for (size_t i = 0; i < batch->count; i++) {
    if (batch->is_new[i]) drop(m, batch->indices[i]);
    batch->indices[i] = -1;
    batch->is_new[i] = false;
  }
}

bool model_apply(map_model *m, vh_map_operation operation, const vh_batch *batch, size_t limit) {
  switch (operation) {
  case VH_MAP_FIND: look_up(m, batch, false); return true;
  case VH_MAP_FIND_NEIGHBORS: find_neighbors(m, batch); return true;
  case VH_MAP_ERASE:
    look_up(m, batch, false);
    for (size_t i = 0; i < batch->count; i++) drop(m, batch->indices[i]);
    return true;
  case VH_MAP_ERASE_INDICES:
    for (size_t i = 0; i < batch->count; i++)
      if (!is_left_out(batch, i)) drop(m, ((const int32_t *)batch->keys)[i]);
    return true;
  default: look_up(m, batch, true);
  }
  if (m->size > limit) {
    undo(m, batch);
    return false;
  }
  if (operation != VH_MAP_ACTIVATE) store_values(m, batch, operation == VH_MAP_ASSIGN);
  return true;
}

static void keep_first(map_model *m, size_t count) {
  for (size_t i = 0; i < m->room; i++) m->used[i] = i < count;
  m->size = count;
  m->first_free = 0;
  link_all(m);
}

void model_clear(map_model *m) { keep_first(m, 0); }

void model_compact(map_model *m, int32_t *new_from_old, size_t capacity) {
  size_t kept = 0;
  for (size_t i = 0; i < capacity; i++) {
    new_from_old[i] = -1;
    if (i >= m->room || !m->used[i]) continue;
    memmove(key_at(m, kept), key_at(m, i), vh_key_bytes(m->shape));
    for (int b = 0; b < m->buffers; b++)
      memmove(value_at(m, b, kept), value_at(m, b, i), m->value_bytes[b]);
    new_from_old[i] = (int32_t)kept++;
  }
  keep_first(m, kept);
}

int32_t *model_active(const map_model *m) {
  int32_t *active = allocate(m->size, sizeof *active);
  for (size_t i = 0, n = 0; n < m->size; i++)
    if (m->used[i]) active[n++] = (int32_t)i;
  return active;
}

size_t model_extent(const map_model *m) {
  size_t extent = m->room;
  while (extent && !m->used[extent - 1]) extent--;
  return extent;
}

void *model_rows(const map_model *m, const uint8_t *array, size_t row_bytes) {
  uint8_t *rows = allocate(m->size, row_bytes);
  for (size_t i = 0, n = 0; n < m->size; i++)
    if (m->used[i]) memcpy(rows + n++ * row_bytes, array + i * row_bytes, row_bytes);
  return rows;
}
