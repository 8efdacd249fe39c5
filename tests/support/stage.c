#include "stage.h"

enum { GUARD_BYTES = 32 };

const char *const placement_names[PLACEMENTS] = {"host", "device", "shifted device", "mixed"};

static size_t guarded_bytes(const staged_array *array) {
  return array->shift + array->bytes + GUARD_BYTES;
}

static void refresh(const stage *s, const staged_array *array) {
  if (array->mirror) memset(array->mirror, POISON, guarded_bytes(array));
  if (!array->buffer.data) return;
  if (array->mirror)
    OK(vh_context_copy(s->context, array->buffer.data, array->mirror, guarded_bytes(array)));
  else
    OK(vh_context_copy(s->context, array->data, array->source, array->bytes));
}

/* Inputs get no guard, so that a sanitizer sees a read past their end. */
static void *add(stage *s, const void *source, size_t bytes, size_t alignment) {
  CHECK_TRUE(s->count < COUNT_OF(s->arrays));
  placement where = s->where == MIXED ? (placement)random_below(&s->random, MIXED) : s->where;
  staged_array *array = &s->arrays[s->count++];
  *array = (staged_array){.source = source, .bytes = bytes};
  if (where == SHIFTED) array->shift = alignment;
  if (!source) array->mirror = allocate(guarded_bytes(array), 1);
  if (where == ON_HOST) {
    array->data = source ? (void *)source : array->mirror;
  } else {
    size_t total = source ? array->shift + VH_MAX(bytes, alignment) : guarded_bytes(array);
    OK(vh_buffer_create(s->context, total, &array->buffer));
    array->data = (char *)array->buffer.data + array->shift;
  }
  refresh(s, array);
  return array->data;
}

const void *stage_in(stage *s, const void *source, size_t bytes, size_t alignment) {
  return source ? add(s, source, bytes, alignment) : NULL;
}

void *stage_out(stage *s, size_t bytes, size_t alignment) { return add(s, NULL, bytes, alignment); }

void stage_refresh(stage *s) {
  for (size_t i = 0; i < s->count; i++) refresh(s, &s->arrays[i]);
}

const void *stage_read(stage *s, const void *output) {
  size_t found = 0;
  while (found < s->count && s->arrays[found].data != output) found++;
  CHECK_TRUE(found < s->count && s->arrays[found].mirror);
  const staged_array *array = &s->arrays[found];
  if (array->buffer.data)
    OK(vh_context_copy(s->context, array->mirror, array->buffer.data, guarded_bytes(array)));
  const uint8_t *start = array->mirror + array->shift;
  for (size_t i = 0; i < array->shift; i++)
    CHECK(array->mirror[i] == POISON, "a byte before an output of %zu was written", array->bytes);
  for (size_t i = array->bytes; i < array->bytes + GUARD_BYTES; i++)
    CHECK(start[i] == POISON, "byte %zu of an output of %zu was written", i, array->bytes);
  return start;
}

void stage_free(stage *s) {
  for (size_t i = 0; i < s->count; i++) {
    free(s->arrays[i].mirror);
    if (s->arrays[i].buffer.data) vh_buffer_destroy(s->context, &s->arrays[i].buffer);
  }
  s->count = 0;
}
