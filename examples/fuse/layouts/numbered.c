/* Frames whose files share a number. */
#include "layout.h"

#include <stdlib.h>
#include <string.h>

typedef enum file_role { DEPTH, COLOR, POSE, ROLES } file_role;

typedef struct numbered_file {
  double number;
  file_role role;
  const char *path;
} numbered_file;

static int by_number(const void *left, const void *right) {
  const numbered_file *a = left, *b = right;
  return a->number == b->number ? strcmp(a->path, b->path) : a->number < b->number ? -1 : 1;
}

/* `files` share a number. Without a depth image they still count as a frame, which is skipped. */
static bool add_one(frame_list *list, const numbered_file *files, size_t count, failure *why) {
  const char *paths[ROLES] = {0};
  for (size_t i = 0; i < count; i++) {
    const char **path = &paths[files[i].role];
    if (*path && files[i].role != COLOR)
      return FAIL(why, "%s and %s have the same number", *path, base_name(files[i].path));
    if (!*path || has_suffix(files[i].path, ".png")) *path = files[i].path; /* which is lossless */
  }
  failure absent;
  describe_failure(&absent, "the depth image for %s", files[0].path);
  const listed_frame frame = {.path = paths[DEPTH] ? paths[DEPTH] : files[0].path,
                              .color_path = paths[COLOR],
                              .absent = paths[DEPTH] ? NULL : absent.text,
                              .time = files[0].number};
  return add_frame(list, &frame, why) && add_pose(list, paths[POSE], why);
}

bool add_numbered_frames(frame_list *list, file_set depth, file_set color, file_set poses,
                         failure *why) {
  const file_set sets[ROLES] = {depth, color, poses};
  size_t room = 1, count = 0;
  for (int role = 0; role < ROLES; role++) room += sets[role].in ? sets[role].in->entries.count : 0;
  numbered_file *files = malloc(room * sizeof *files);
  if (!files) return FAIL(why, "%s: out of memory", depth.in->path);
  for (int role = 0; role < ROLES; role++) {
    for (size_t i = 0; sets[role].in && i < sets[role].in->entries.count; i++) {
      const char *path = sets[role].in->entries.items[i];
      if (is_named(path, sets[role].patterns))
        files[count++] = (numbered_file){number_in_name(path), (file_role)role, path};
    }
  }
  qsort(files, count, sizeof *files, by_number);
  bool ok = true;
  for (size_t first = 0, end = 0; ok && first < count; first = end) {
    while (end < count && files[end].number == files[first].number) end++;
    ok = add_one(list, &files[first], end - first, why);
  }
  free(files);
  return ok;
}
