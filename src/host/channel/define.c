/* Checking the definitions of channels, and laying out their cells. */
#include "channel.h"

static vh_status check_channel(const vh_channel *channel, size_t number) {
  VH_REQUIRE((unsigned)channel->kind <= VH_CHANNEL_FEATURES,
             "channel %zu has the `kind` %d, which is no vh_channel_kind", number, channel->kind);
  const bool is_labels = channel->kind == VH_CHANNEL_LABELS;
  VH_REQUIRE(channel->size >= 1 && channel->size <= VH_MAX_CHANNEL_SIZE,
             "channel %zu has a `size` of %d; give 1 to %d %s", number, channel->size,
             VH_MAX_CHANNEL_SIZE, is_labels ? "classes" : "components");
  const int side = channel->cell_voxels;
  VH_REQUIRE(side == 0 || side == 1 || side == 2 || side == 4,
             "channel %zu has a `cell_voxels` of %d; give 1, 2 or 4", number, side);
  VH_REQUIRE(!is_labels || channel->max_value == 0,
             "channel %zu has a `max_value`, but holds labels; set its `kind` if it has features",
             number);
  VH_REQUIRE(is_labels || (channel->max_value >= 1e-12 && channel->max_value <= 1e12),
             "channel %zu has a `max_value` of %g; give the greatest size of a component, from "
             "1e-12 to 1e12, such as 1 for unit vectors",
             number, channel->max_value);
  return VH_OK;
}

vh_status vh_channels_check(const vh_grid_options *options) {
  VH_REQUIRE(options->channel_count <= VH_MAX_CHANNELS, "`channel_count` is %zu; the most is %d",
             options->channel_count, VH_MAX_CHANNELS);
  VH_REQUIRE(options->channels || !options->channel_count,
             "`channels` is NULL, but `channel_count` is %zu", options->channel_count);
  VH_REQUIRE(!options->channels || options->channel_count,
             "`channels` is given, but `channel_count` is 0");
  for (size_t c = 0; c < options->channel_count; c++)
    VH_TRY(check_channel(&options->channels[c], c));
  return VH_OK;
}

vh_channel vh_channel_completed(const vh_channel *channel) {
  return (vh_channel){channel->kind, channel->size, VH_MAX(channel->cell_voxels, 1),
                      channel->max_value ? channel->max_value : 0};
}

vh_cells vh_cells_shape(const vh_channel *channel) {
  vh_cells cells = {.size = (uint32_t)channel->size,
                    .side_bits = (uint32_t)channel->cell_voxels / 2,
                    .is_labels = channel->kind == VH_CHANNEL_LABELS};
  cells.sums_bytes = cells.is_labels ? VH_DIV_UP(cells.size, VH_VOTES_IN_WORD) * 8 : cells.size * 4;
  cells.row_bytes = vh_cell_count(&cells) * (uint32_t)(sizeof(uint16_t) + cells.sums_bytes);
  return cells;
}

size_t vh_channels_bytes(const vh_grid_options *options) {
  size_t bytes = 0;
  for (size_t c = 0; c < options->channel_count; c++)
    bytes += vh_cells_shape(&options->channels[c]).row_bytes;
  return bytes;
}

bool vh_channels_are_alike(const vh_grid_options *p, const vh_grid_options *q) {
  bool alike = p->channel_count == q->channel_count;
  for (size_t c = 0; alike && c < p->channel_count; c++) {
    const vh_channel a = vh_channel_completed(&p->channels[c]);
    const vh_channel b = vh_channel_completed(&q->channels[c]);
    alike = a.kind == b.kind && a.size == b.size && a.cell_voxels == b.cell_voxels &&
            a.max_value == b.max_value;
  }
  return alike;
}

vh_cells vh_cells_of(const vh_grid *grid, size_t channel) {
  vh_cells cells = vh_cells_shape(&grid->channels[channel]);
  cells.rows = vh_map_values(grid->map, vh_channel_buffer(&grid->options, channel));
  return cells;
}
