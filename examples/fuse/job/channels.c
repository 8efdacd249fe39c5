#include "channels.h"

#include "input/arrays.h"

#include <math.h>

static const char *const flags[CHANNEL_KINDS] = {"--labels", "--features"};

static size_t vector_size(const value_array *array, bool of_points) {
  return array->dims > (of_points ? 1 : 2) ? array->shape[array->dims - 1] : 1;
}

/* The first file tells how long a vector is. */
static bool define_features(const recording *source, vh_channel *channel, failure *why) {
  for (size_t i = 0; i < recording_frame_count(source); i++) {
    const listed_frame *listed = recording_frame(source, i);
    const char *path = listed->value_paths[VH_CHANNEL_FEATURES];
    if (!path) continue;
    decoded_frame first = {0};
    const bool ok = read_value_array(path, first.values, why);
    const size_t size = vector_size(first.values, listed->sensor->gives_points);
    decoded_frame_free(&first);
    channel->size = (int)size;
    return ok && (size <= VH_MAX_CHANNEL_SIZE ||
                  FAIL(why, "%s: has vectors of %zu components, and the most is %d", path, size,
                       VH_MAX_CHANNEL_SIZE));
  }
  return FAIL(why, "--features: none of the files belongs to a frame that is fused");
}

bool define_channels(const fuse_options *options, const recording *source,
                     vh_channel channels[CHANNEL_KINDS], size_t *count, failure *why) {
  const channel_options *given = &options->channels;
  const char *const *folders = options->input.value_folders;
  *count = 0;
  if (folders[VH_CHANNEL_LABELS] && given->classes)
    channels[(*count)++] = (vh_channel){VH_CHANNEL_LABELS, given->classes, given->cell_voxels};
  if (!folders[VH_CHANNEL_FEATURES]) return true;
  channels[*count] = (vh_channel){VH_CHANNEL_FEATURES, 0, given->cell_voxels,
                                  given->feature_range != 0 ? given->feature_range : 1};
  return define_features(source, &channels[(*count)++], why);
}

int find_channel(const vh_grid *grid, vh_channel_kind kind, vh_channel *channel) {
  vh_grid_options options = {.struct_size = sizeof options};
  vh_grid_get_options(grid, &options);
  for (size_t c = 0; c < options.channel_count; c++) {
    *channel = options.channels[c];
    if (channel->kind == kind) return (int)c;
  }
  return -1;
}

bool check_channels(const fuse_options *options, const vh_grid *grid, failure *why) {
  const channel_options *given = &options->channels;
  for (vh_channel_kind kind = 0; kind < CHANNEL_KINDS; kind++) {
    vh_channel channel;
    if (!options->input.value_folders[kind]) continue;
    if (find_channel(grid, kind, &channel) < 0)
      return FAIL(why, "%s: has no channel for %s, and can gain one only if it has none at all%s",
                  options->load, flags[kind],
                  kind == VH_CHANNEL_LABELS ? " and --classes N is given" : "");
    const bool differs =
        kind == VH_CHANNEL_LABELS
            ? given->classes && given->classes != channel.size
            : given->feature_range != 0 && given->feature_range != channel.max_value;
    if (differs || (given->cell_voxels && given->cell_voxels != channel.cell_voxels))
      return FAIL(
          why, "%s: was saved with another --classes, --feature-range or --cell; leave those out",
          options->load);
  }
  return true;
}

/* ---- A frame's arrays ---- */

/* The factor, from 1 up, by which an image is stretched to span the camera's. */
static double stretch_of(size_t height, size_t width, const vh_camera *camera) {
  const double ratio = (double)width / (double)height * camera->height / camera->width;
  return fmax(ratio, 1 / ratio);
}

/* Networks often take a square, but any other stretch is suspect if the axes fit in another order.
 */
static bool check_image(const char *path, const value_array *array, const vh_frame *frame,
                        failure *why) {
  if (array->dims < 2 || array->shape[0] > VH_MAX_IMAGE_SIDE || array->shape[1] > VH_MAX_IMAGE_SIDE)
    return FAIL(why, "%s: is no image of up to %d pixels a side", path, VH_MAX_IMAGE_SIDE);
  const vh_camera *camera = frame->color_camera.width ? &frame->color_camera : &frame->camera;
  const size_t *shape = array->shape;
  const double stretch = stretch_of(shape[0], shape[1], camera);
  const bool fits_otherwise = stretch_of(shape[1], shape[0], camera) < 1.03 ||
                              (array->dims == 3 && stretch_of(shape[1], shape[2], camera) < 1.03);
  return stretch < (fits_otherwise && shape[0] != shape[1] ? 1.1 : 2.5) ||
         FAIL(why,
              "%s: is %zu x %zu, which cannot span a frame of %d x %d; save it as height x width x "
              "components",
              path, shape[1], shape[0], camera->width, camera->height);
}

static bool check_values(const fuse_options *options, const char *path, const value_array *array,
                         const vh_channel *channel, bool of_points, failure *why) {
  const bool is_labels = channel->kind == VH_CHANNEL_LABELS;
  const size_t size = vector_size(array, of_points), wanted = is_labels ? 1 : (size_t)channel->size;
  if (size != wanted)
    return FAIL(why, "%s: has %zu values for each %s, but %s takes %zu here", path, size,
                of_points ? "point" : "pixel", flags[channel->kind], wanted);
  if (is_labels != (array->type < VH_ELEMENT_FLOAT16))
    return FAIL(why, "%s: %s must be %s", path, flags[channel->kind],
                is_labels ? "integers" : "float16 or float32");
  /* Normalised halves can be a little over 1. */
  return array->largest <= 1.002 * channel->max_value || options->channels.feature_range != 0 ||
         FAIL(why,
              "%s: has a component of size %g, and those over %g would be clamped; give "
              "--feature-range",
              path, array->largest, channel->max_value);
}

bool take_values(const fuse_options *options, const vh_grid *grid, const listed_frame *listed,
                 const decoded_frame *decoded, frame_values *values, failure *why) {
  const bool of_points = listed->sensor->gives_points;
  *values = (frame_values){0};
  for (vh_channel_kind kind = 0; kind < CHANNEL_KINDS; kind++) {
    const char *path = listed->value_paths[kind];
    const value_array *array = &decoded->values[kind];
    if (!path) continue;
    vh_channel channel = {0};
    const int place = find_channel(grid, kind, &channel);
    if (of_points && (array->dims > 2 || array->shape[0] != decoded->scan.count))
      return FAIL(why, "%s: does not have a row for each of the %zu points of %s", path,
                  decoded->scan.count, listed->path);
    if ((!of_points && !check_image(path, array, &decoded->frame, why)) ||
        !check_values(options, path, array, &channel, of_points, why))
      return false;
    const size_t stride = array->element_bytes * vector_size(array, of_points);
    values->points[place] = (vh_point_values){array->data, array->type, stride};
    values->images[place] = (vh_channel_image){array->data, array->type, (int)array->shape[1],
                                               (int)array->shape[0], .spans_color = true};
    if (values->count <= (size_t)place) values->count = (size_t)place + 1;
  }
  return true;
}
