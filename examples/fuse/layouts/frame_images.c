/* Pairing a folder of images with frames. */
#include "layout.h"

#include <math.h>
#include <stdlib.h>

#define MOST_COLOR_DELAY_S 0.02

/* By image_role. */
static const struct {
  const char *patterns, *flag;
} roles[] = {{"*.png", "--depth"},
             {"*.png|*.jpg|*.jpeg", "--color"},
             {"*.png|*.npy|*.label", "--labels"},
             {"*.npy", "--features"}};

static size_t count_named(const folder *images, const char *patterns) {
  size_t count = 0;
  for (size_t i = 0; i < images->entries.count; i++)
    count += is_named(images->entries.items[i], patterns);
  return count;
}

bool open_images(folder *images, const char *path, image_role role, failure *why) {
  if (!folder_open(images, path, why)) return false;
  folder_keep(images, roles[role].patterns);
  if (folder_find(images, "*#*")) folder_keep(images, "*#*");
  if (role >= LABEL_FILES) {
    const char *own_name = role == LABEL_FILES ? "*label*" : "*feat*"; /* in a shared folder */
    if (folder_find(images, own_name)) folder_keep(images, own_name);
    return images->entries.count || FAIL(why, "%s: holds no files for %s, which takes %s", path,
                                         roles[role].flag, roles[role].patterns);
  }
  /* Depth and colour may share a folder. */
  const size_t all = images->entries.count, depth = count_named(images, "*depth*");
  if (role == DEPTH_IMAGES && 3 * depth >= all) folder_keep(images, "*depth*");
  if (role == COLOR_IMAGES && depth < all) folder_drop(images, "*depth*");
  return images->entries.count || role == COLOR_IMAGES ||
         FAIL(why, "%s: holds no depth images, which must be 16-bit PNG files", path);
}

double time_of(const folder *files, size_t index) {
  const double number = number_in_name(files->entries.items[index]);
  return isfinite(number) ? number : (double)index;
}

static int by_time(const void *left, const void *right) {
  const listed_frame *a = left, *b = right;
  return (a->time > b->time) - (a->time < b->time);
}

static void sort_by_time(frame_list *images) {
  if (images->count) qsort(images->frames, images->count, sizeof *images->frames, by_time);
}

/* The path of the nearest of the sorted images, if it is within `reach`. */
static const char *image_at(const frame_list *images, double time, double reach) {
  if (!images->count) return NULL;
  size_t low = 0, high = images->count - 1;
  while (high - low > 1) {
    const size_t middle = low + (high - low) / 2;
    *(images->frames[middle].time <= time ? &low : &high) = middle;
  }
  const listed_frame *before = &images->frames[low], *after = &images->frames[high];
  const listed_frame *nearest = time - before->time <= after->time - time ? before : after;
  return fabs(nearest->time - time) <= reach ? nearest->path : NULL;
}

static bool set_image(frame_list *list, listed_frame *frame, image_role role, const char *path,
                      failure *why) {
  if (!keep_string(list, &path, why)) return false;
  if (role == COLOR_IMAGES) {
    frame->color_path = path;
  } else if (role >= LABEL_FILES) {
    frame->value_paths[role - LABEL_FILES] = path;
  } else {
    frame->absent = path ? NULL : frame->path;
    if (path) frame->path = path;
  }
  return true;
}

static bool pair_within(frame_list *list, const frame_list *images, image_role role, double reach,
                        failure *why) {
  for (size_t i = 0; i < list->count; i++) {
    listed_frame *frame = &list->frames[i];
    if (!set_image(list, frame, role, image_at(images, frame->time, reach), why)) return false;
  }
  return true;
}

bool pair_color_by_time(frame_list *list, frame_list *images, failure *why) {
  sort_by_time(images);
  return pair_within(list, images, COLOR_IMAGES, MOST_COLOR_DELAY_S, why);
}

/* Streams that dropped as many frames, at other moments, are still out of step. So times in seconds
 * pair if most are near, and with other counts if any are. Whole numbers pair only with other
 * counts, if each image's is that of a frame. */
static bool pair_listed(frame_list *list, frame_list *images, image_role role, bool by_number,
                        const char *path, failure *why) {
  bool has_times = false;
  for (size_t i = 0; i < images->count; i++)
    has_times |= images->frames[i].time != floor(images->frames[i].time);
  const bool counts_agree = images->count == list->count;
  for (size_t i = 0; counts_agree && i < list->count; i++)
    if (!set_image(list, &list->frames[i], role, images->frames[i].path, why)) return false;

  const double reach = has_times && role != DEPTH_IMAGES ? MOST_COLOR_DELAY_S : 0;
  sort_by_time(images);
  size_t matches = 0;
  for (size_t i = 0; i < list->count; i++)
    matches += image_at(images, list->frames[i].time, reach) != NULL;
  if (has_times ? matches > (counts_agree ? list->count / 2 : 0)
                : by_number && !counts_agree && matches >= images->count)
    return pair_within(list, images, role, reach, why);
  return counts_agree ||
         FAIL(why,
              "%s: holds %zu images for %zu frames, and they pair by position; give %s a folder "
              "with one for each frame",
              path, images->count, list->count, roles[role].flag);
}

bool pair_images(frame_list *list, const char *path, image_role role, bool by_number,
                 failure *why) {
  folder files;
  frame_list images = {0};
  bool ok = open_images(&files, path, role, why) && use_sensor(&images, &(sensor){0}, why);
  for (size_t i = 0; ok && i < files.entries.count; i++)
    ok = add_frame(
        &images, &(listed_frame){.path = files.entries.items[i], .time = time_of(&files, i)}, why);
  if (ok && images.count)
    ok = pair_listed(list, &images, role, by_number, path, why);
  else if (ok && list->options->color_folder)
    ok = FAIL(why, "%s: holds no colour images, which must be PNG or JPEG files", path);
  frame_list_free(&images);
  folder_close(&files);
  return ok;
}
