#include "vertex_values.h"

#include "base/console.h"
#include "base/system.h"
#include "cluster/ranks.h"
#include "formats/formats.h"
#include "job/channels.h"

#include <stdlib.h>

/* Read at a time, since a GPU holds them too meanwhile. */
#define CHUNK_BYTES ((size_t)1 << 26)

/* `size` words for each of this rank's vertices, to be freed. NULL on failure. */
static void *read_values(const fuse_job *job, int place, bool is_labels, size_t size,
                         failure *why) {
  const vh_mesh *mesh = job->mesh.own;
  const size_t each = 4 * size, most = CHUNK_BYTES / each;
  char *all = malloc(mesh->vertex_count * each + 1);
  bool ok = all || FAIL(why, "out of memory for the values of %zu vertices", mesh->vertex_count);
  for (size_t first = 0; ok && first < mesh->vertex_count; first += most) {
    void *part = all + first * each;
    const size_t left = mesh->vertex_count - first;
    const vh_channel_values values = {sizeof values, place, .labels = is_labels ? part : NULL,
                                      .features = is_labels ? NULL : part};
    ok = succeeded(vh_grid_query_channel(job->grid, mesh->positions + 3 * first,
                                         left < most ? left : most, &values),
                   "read a channel", why);
  }
  if (all_succeeded(ok, why)) return all;
  free(all);
  return NULL;
}

static bool write_npy_header(FILE *file, const joined_mesh *mesh) {
  enum { DICTIONARY_BYTES = 118 }; /* so that the elements start at 128 */
  char dictionary[DICTIONARY_BYTES], size[32] = "";
  if (!mesh->has_labels) snprintf(size, sizeof size, " %d", mesh->feature_size);
  snprintf(dictionary, sizeof dictionary,
           "{'descr': '<%c4', 'fortran_order': False, 'shape': (%zu,%s), }",
           mesh->has_labels ? 'i' : 'f', mesh->vertex_count, size);
  return fprintf(file, "\x93NUMPY\1%c%c%c%-*s\n", 0, DICTIONARY_BYTES, 0, DICTIONARY_BYTES - 1,
                 dictionary) > 0;
}

static uint8_t *put_nothing(uint8_t *to, const vh_mesh *mesh, size_t i) {
  (void)mesh, (void)i;
  return to;
}

/* Together. Labels of another numbering would else be dropped in silence. */
static void warn_if_unlabelled(const fuse_job *job, const int32_t *labels, int classes) {
  int64_t labelled = 0;
  for (size_t i = 0; i < job->mesh.own->vertex_count; i++) labelled += labels[i] >= 0;
  sum_over_ranks(&labelled, 1);
  if (!labelled)
    console_warn("no vertex has a label: with --classes %d, only 0 to %d count", classes,
                 classes - 1);
}

/* Writes a format whose first section is of vertices, each followed by its values. */
static bool save_with_values(const fuse_job *job, const char *path, mesh_format format, int place,
                             const vh_channel *channel, failure *why) {
  joined_mesh mesh = job->mesh;
  mesh.has_labels = channel->kind == VH_CHANNEL_LABELS, mesh.feature_size = channel->size;
  const size_t size = mesh.has_labels ? 1 : (size_t)channel->size;
  void *values = read_values(job, place, mesh.has_labels, size, why);
  if (values && mesh.has_labels) warn_if_unlabelled(job, values, channel->size);
  format.sections->tails = values, format.sections->tail_bytes = 4 * size;
  const bool ok = values && save_mesh(path, &format, &mesh, why);
  free(values);
  return ok;
}

static bool save_beside(fuse_job *job, vh_channel_kind kind, failure *why) {
  static const mesh_format npy_format = {write_npy_header, {{put_nothing}}};
  const char *output = job->options->output;
  const char *name = kind == VH_CHANNEL_LABELS ? "labels" : "features";
  vh_channel channel;
  const int place = find_channel(job->grid, kind, &channel);
  if (place < 0) return true;
  double is_piped = !own_rank() && is_standard_output(output);
  greatest_over_ranks(&is_piped, 1);
  if (is_piped != 0) {
    console_warn("the %s are not written, since they go in a file beside the mesh", name);
    return true;
  }
  char *path = job->summary.value_files[kind];
  if (snprintf(path, FILENAME_MAX, "%s.%s.npy", output, name) >= FILENAME_MAX)
    return FAIL(why, "%s: the name is too long", output);
  return save_with_values(job, path, npy_format, place, &channel, why);
}

bool save_surface(fuse_job *job, failure *why) {
  const char *output = job->options->output;
  const mesh_format *format = mesh_format_of(output);
  vh_channel labels;
  const int place = find_channel(job->grid, VH_CHANNEL_LABELS, &labels);
  const bool ok =
      place >= 0 && format == &ply_format
          ? save_with_values(job, output, *format, place, &labels, why)
          : save_mesh(output, format, &job->mesh, why) && save_beside(job, VH_CHANNEL_LABELS, why);
  return ok && save_beside(job, VH_CHANNEL_FEATURES, why);
}
