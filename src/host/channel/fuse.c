/* Checking the images and per-point values of channels, and the order of passes that fuse them. */
#include "channel.h"

#define MOST_STRIDE ((uint64_t)1 << 36)

static size_t components(const vh_channel *channel) {
  return channel->kind == VH_CHANNEL_LABELS ? 1 : (size_t)channel->size;
}

static vh_channel_image completed(const vh_channel *channel, vh_channel_image image) {
  if (!image.component_stride_bytes) image.component_stride_bytes = vh_element_bytes(image.type);
  if (!image.pixel_stride_bytes)
    image.pixel_stride_bytes = components(channel) * image.component_stride_bytes;
  if (!image.row_stride_bytes)
    image.row_stride_bytes = (size_t)image.width * image.pixel_stride_bytes;
  return image;
}

static vh_status check_elements(const vh_channel *channel, const vh_channel_image *image,
                                size_t number) {
  VH_REQUIRE((unsigned)image->type <= VH_ELEMENT_FLOAT32,
             "the values for channel %zu have the `type` %d, which no channel takes; convert them",
             number, image->type);
  VH_REQUIRE(channel->kind != VH_CHANNEL_LABELS || image->type < VH_ELEMENT_FLOAT16,
             "channel %zu holds labels, but is given floats; give each class as an integer",
             number);
  const size_t strides[3] = {image->row_stride_bytes, image->pixel_stride_bytes,
                             image->component_stride_bytes};
  for (int i = 0; i < 3; i++)
    VH_REQUIRE(strides[i] % vh_element_bytes(image->type) == 0 && strides[i] <= MOST_STRIDE,
               "the values for channel %zu have a stride of %zu bytes; give a multiple of %zu, up "
               "to 2^36",
               number, strides[i], vh_element_bytes(image->type));
  return VH_OK;
}

static vh_status check_list(const vh_grid *grid, const void *list, size_t count) {
  VH_REQUIRE(list || !count, "the list of values for %zu channels is NULL", count);
  VH_REQUIRE(count || !list, "a list of values for channels is given, but its count is 0");
  VH_REQUIRE(count <= grid->options.channel_count,
             "values are given for %zu channels, but the grid has %zu; define them in its options",
             count, grid->options.channel_count);
  return VH_OK;
}

vh_status vh_channel_images_check(const vh_grid *grid, const vh_channel_image *images,
                                  size_t count) {
  VH_TRY(check_list(grid, images, count));
  for (size_t c = 0; c < count; c++) {
    const vh_channel_image *image = &images[c];
    if (!image->data) continue;
    VH_REQUIRE(image->width >= 1 && image->width <= VH_MAX_IMAGE_SIDE && image->height >= 1 &&
                   image->height <= VH_MAX_IMAGE_SIDE,
               "the image for channel %zu has a width and height of %d and %d; give 1 to %d pixels",
               c, image->width, image->height, VH_MAX_IMAGE_SIDE);
    VH_TRY(check_elements(&grid->channels[c], image, c));
  }
  return VH_OK;
}

/* Of a complete image. */
static size_t image_bytes(const vh_channel *channel, const vh_channel_image *image) {
  return (size_t)(image->height - 1) * image->row_stride_bytes +
         (size_t)(image->width - 1) * image->pixel_stride_bytes +
         (components(channel) - 1) * image->component_stride_bytes + vh_element_bytes(image->type);
}

/* Completes an image and, with memory in `layout`, brings it to the device. */
static vh_channel_image bring(vh_call *call, vh_layout *layout, const vh_channel *channel,
                              const vh_channel_image *given) {
  vh_channel_image image = completed(channel, *given);
  image.data = vh_image_bring(call, layout, image.data, image_bytes(channel, &image),
                              vh_element_bytes(image.type), "channel_images");
  return image;
}

static bool has_image(const vh_posed_shot *posed, size_t channel) {
  return posed->shot.action != VH_ACTION_TOUCH && posed->channel_images[channel].data;
}

size_t vh_channel_image_bytes(vh_call *call, const vh_grid *grid, const vh_posed_shot *shots,
                              size_t count) {
  vh_layout sizing = {0};
  for (size_t i = 0; i < count; i++)
    for (size_t c = 0; c < shots[i].channel_image_count; c++)
      if (has_image(&shots[i], c))
        bring(call, &sizing, &grid->channels[c], &shots[i].channel_images[c]);
  return sizing.bytes;
}

vh_layout vh_channel_images_stage(vh_call *call, const vh_grid *grid, const vh_posed_shot *shots,
                                  size_t count) {
  const vh_layout staging = {
      vh_call_temporary(call, vh_channel_image_bytes(call, grid, shots, count)), 0};
  call->staged |= staging.base != NULL;
  return staging;
}

void vh_channels_clear_new(vh_call *call, const vh_grid *grid) {
  for (size_t c = 0; c < grid->options.channel_count; c++)
    vh_call_run_lanes(call, VH_PASS_clear_cells,
                      &(vh_clearing){vh_cells_of(grid, c), vh_visited_of(grid)}, VH_WORKERS);
}

static vh_sampling sampling_of(const vh_grid *grid, size_t channel, vh_channel_image image,
                               bool removes) {
  const double max_value = grid->channels[channel].max_value;
  return (vh_sampling){vh_cells_of(grid, channel),
                       image,
                       max_value ? (float)(VH_FEATURE_LEVELS / max_value) : 0,
                       (uint32_t)grid->options.max_weight,
                       removes,
                       vh_halvings_of(grid)};
}

void vh_channels_take_shot(vh_call *call, const vh_grid *grid, const vh_posed_shot *posed,
                           vh_layout *staging) {
  for (size_t c = 0; c < posed->channel_image_count; c++) {
    if (!has_image(posed, c)) continue;
    vh_painting job = {.posed = *posed,
                       .visited = vh_visited_of(grid),
                       .keys = vh_map_keys(grid->map),
                       .view = &((vh_grid_state *)grid->state.data)->view,
                       .pixels = grid->pixels.data,
                       .band = (float)grid->options.truncation_voxels};
    vh_images *images = &job.posed.shot.images;
    vh_channel_image image = bring(call, staging, &grid->channels[c], &posed->channel_images[c]);
    image.spans_color &= images->color_camera.lens.fx != 0; /* else it is the depth camera */
    images->color = NULL, images->color_is_apart = false;
    job.sampling = sampling_of(grid, c, image, posed->shot.action == VH_ACTION_REMOVE);
    vh_call_run(call, VH_PASS_aim_samples, &job, (size_t)images->width * (size_t)images->height);
    vh_call_run_lanes(call, VH_PASS_add_samples, &job, VH_WORKERS);
  }
}

/* ---- Scans ---- */

static vh_channel_image row_of(const vh_scan *scan, size_t channel) {
  const vh_point_values *values = &scan->channel_values[channel];
  return (vh_channel_image){values->data,
                            values->type,
                            (int)scan->count,
                            1,
                            .pixel_stride_bytes = values->point_stride_bytes,
                            .component_stride_bytes = values->component_stride_bytes};
}

vh_status vh_point_values_check(const vh_grid *grid, const vh_scan *scan) {
  VH_TRY(check_list(grid, scan->channel_values, scan->channel_value_count));
  for (size_t c = 0; c < scan->channel_value_count; c++) {
    const vh_channel_image row = row_of(scan, c);
    if (row.data) VH_TRY(check_elements(&grid->channels[c], &row, c));
  }
  return VH_OK;
}

size_t vh_point_value_bytes(const vh_call *call, const vh_grid *grid, const vh_scan *scan) {
  size_t bytes = 0;
  for (size_t c = 0; c < scan->channel_value_count; c++) {
    if (!scan->channel_values[c].data) continue;
    const vh_channel_image row = completed(&grid->channels[c], row_of(scan, c));
    if (vh_call_is_host(call, row.data)) bytes += image_bytes(&grid->channels[c], &row);
  }
  return bytes;
}

vh_scan_values vh_point_values_bring(vh_call *call, const vh_grid *grid, const vh_scan *scan) {
  vh_scan_values values = {0};
  for (size_t c = 0; c < scan->channel_value_count; c++) {
    if (!scan->channel_values[c].data) continue;
    vh_channel_image *row = &values.rows[c];
    *row = completed(&grid->channels[c], row_of(scan, c));
    row->data = vh_call_input(call, row->data, image_bytes(&grid->channels[c], row),
                              vh_element_bytes(row->type), "channel_values");
  }
  return values;
}

void vh_channels_take_scan(vh_call *call, const vh_grid *grid, const vh_scanning *scan,
                           const vh_scan_values *values) {
  const size_t table_bytes = scan->voxel_slots * sizeof(uint64_t);
  for (size_t c = 0; c < grid->options.channel_count; c++) {
    if (!values->rows[c].data) continue;
    const vh_point_painting job = {sampling_of(grid, c, values->rows[c], scan->removes), *scan,
                                   vh_visited_of(grid), vh_map_keys(grid->map)};
    vh_call_fill(call, scan->voxel_sums, 0xff, table_bytes);
    vh_call_run(call, VH_PASS_pick_samples, &job, (size_t)values->rows[c].width);
    vh_call_run_lanes(call, VH_PASS_add_picks, &job, VH_WORKERS);
    vh_call_fill(call, scan->voxel_sums, 0, table_bytes);
    vh_call_fill(call, scan->voxel_names, 0, table_bytes);
  }
}
