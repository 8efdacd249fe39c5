#include "records.h"

#include "base/system.h"
#include "cluster/ranks.h"

#include <errno.h>
#include <string.h>

typedef struct writing {
  const mesh_format *format;
  const joined_mesh *mesh;
  int next_section;
} writing;

static const mesh_section *next_section(const writing *task) {
  const mesh_section *section = &task->format->sections[task->next_section];
  return task->next_section < MAX_SECTIONS && section->put ? section : NULL;
}

static uint8_t *encode(void *argument, size_t first, size_t count, uint8_t *to) {
  const writing *task = argument;
  const mesh_section section = *next_section(task);
  const vh_mesh own = *task->mesh->own;
  for (size_t i = first; i < first + count; i++) {
    to = section.put(to, &own, i);
    if (section.tails) memcpy(to, section.tails + i * section.tail_bytes, section.tail_bytes);
    to += section.tail_bytes;
  }
  return to;
}

/* With no file, this rank only gives its records, or drops the others'. */
static bool pass_section(writing *task, FILE *file) {
  const mesh_section *section = next_section(task);
  const record_runs runs = section->of_triangles ? task->mesh->triangles : task->mesh->vertices;
  funnel *flow =
      open_funnel(&(record_source){runs, section->most_bytes + section->tail_bytes, encode, task});
  bool ok = true;
  size_t bytes = 0;
  for (const uint8_t *records; ok && file && (records = next_records(flow, &bytes));)
    ok = fwrite(records, 1, bytes, file) == bytes;
  const int error = errno;
  close_funnel(flow);
  errno = error;
  task->next_section++;
  return ok;
}

static bool write_file(FILE *file, const void *contents) {
  static char buffer[1 << 18]; /* a region's rows can be short, and each is a write of its own */
  setvbuf(file, buffer, _IOFBF, sizeof buffer);
  writing *task = *(writing *const *)contents;
  bool ok = task->format->write_header(file, task->mesh);
  while (ok && next_section(task)) ok = pass_section(task, file);
  return ok;
}

bool save_mesh(const char *path, const mesh_format *format, const joined_mesh *mesh, failure *why) {
  joined_mesh bounded = *mesh;
  if (format->needs_bounds) mesh_bounds(mesh, bounded.low, bounded.high);
  writing task = {format, &bounded}, *const contents = &task;
  const bool ok = own_rank() || write_output(path, write_file, &contents, why);
  while (rank_count() > 1 && next_section(&task)) pass_section(&task, NULL);
  return all_succeeded(ok, why);
}
