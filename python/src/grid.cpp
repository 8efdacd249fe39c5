/* What makes and changes a grid: grid.h, scan.h, submap.h, track.h and their like. */
#include "bind.h"

NAMES(vh_depth_type, "uint16", "float32")
NAMES(vh_color_type, "rgb8", "bgr8", "rgba8", "bgra8")
NAMES(vh_point_type, "float32", "float64")
NAMES(vh_channel_kind, "labels", "features")
NAMES(vh_element_type, "uint8", "uint16", "int32", "int64", "float16", "float32")
NAMES(vh_attribute_type, "float32", "uint16")
NAMES(vh_lattice, "corners", "centers")
NAMES(vh_side, "inside", "outside")
NAMES(vh_tracking_state, "lost", "degenerate", "good")

// clang-format off
static void bind_structs(nb::module_ &module) {
  STRUCT(vh_grid_options, "GridOptions",
         IN(truncation_voxels) IN(depth_only) IN(capacity) IN(fixed_capacity) IN(max_pixels)
         IN(max_points) IN(free_space) IN(carve) IN(max_weight) IN(free_space_capacity)
         IN(channels) IN(channel_count) IN(memory_budget_bytes))
  STRUCT(vh_grid_stats, "GridStats",
         OUT(blocks) OUT(capacity) OUT(bytes) OUT(halvings) OUT(free_space_regions)
         OUT(resident_blocks) OUT(host_bytes) OUT(blocks_paged_out) OUT(blocks_paged_in))
  STRUCT(vh_channel, "Channel", IN(kind) IN(size) IN(cell_voxels) IN(max_value))
  STRUCT(vh_channel_image, "ChannelImage",
         IN(data) IN(type) IN(width) IN(height) IN(row_stride_bytes) IN(pixel_stride_bytes)
         IN(component_stride_bytes) IN(spans_color))
  STRUCT(vh_frame, "Frame",
         IN(camera) IN(world_from_camera) IN(depth) IN(depth_type) IN(depth_stride_bytes)
         IN(depth_units_per_m) IN(max_depth_m) IN(color) IN(color_type) IN(color_stride_bytes)
         IN(color_camera) IN(color_from_depth) IN(mask) IN(mask_stride_bytes) IN(channel_images)
         IN(channel_image_count))
  STRUCT(vh_scan, "Scan",
         IN(points) IN(count) IN(point_type) IN(point_stride_bytes) IN(world_from_scan)
         IN(origin_m) IN(min_range_m) IN(max_range_m) IN(color) IN(color_type)
         IN(color_stride_bytes) IN(channel_values) IN(channel_value_count))
  STRUCT(vh_point_values, "PointValues",
         IN(data) IN(type) IN(point_stride_bytes) IN(component_stride_bytes))
  STRUCT(vh_tsdf_blocks, "TsdfBlocks",
         IN(count) IN(block_side) IN(voxel_size_m) IN(truncation_voxels) IN(lattice) IN(keys)
         IN(tsdf) IN(weights) IN(weight_type) IN(colors) IN(color_type))
  STRUCT(vh_tracker_options, "TrackerOptions",
         IN(world_from_camera) IN(ignore_color) IN(min_inliers) IN(min_overlap) IN(min_constraint))
  STRUCT(vh_tracking, "Tracking",
         OUT(state) OUT(world_from_camera) OUT(overlap) OUT(inliers) OUT(residual_m)
         OUT(constraint) OUT(iterations))
}
// clang-format on

static const vh_grid *grid_of(const Handle &handle) { return (const vh_grid *)handle.pointer; }

/* `next` returns two Arrays in host memory: a block's key and its sums. */
static void save_blocks(const Handle &like, nb::handle next, size_t count, uint64_t halvings,
                        nb::bytes path) {
  Callback source{next};
  const auto take = [](void *user, int32_t key[3]) {
    Callback &callback = *(Callback *)user;
    const void *sums = nullptr;
    callback.attempt([&] {
      callback.result = callback.function();
      std::memcpy(key, read_address(callback.result[0]), sizeof(int32_t[3]));
      sums = read_address(callback.result[1]);
    });
    return sums;
  };
  const vh_block_series series = {sizeof series, count, halvings, take, &source};
  const char *name = path.c_str();
  source.during([&] { return vh_grid_save_blocks(grid_of(like), &series, name); });
}

void bind_grid(nb::module_ &module) {
  bind_structs(module);
  FUNCTION(vh_grid_create, "context", "voxel_size_m", "options", "made");
  FUNCTION(vh_grid_get_options, "grid", "options");
  FUNCTION(vh_grid_get_stats, "grid", "stats");
  FUNCTION(vh_grid_clear, "grid");
  FUNCTION(vh_grid_reserve, "grid", "blocks");
  module.def("vh_grid_voxel_size_m",
             [](Handle &grid) { return vh_grid_voxel_size_m(grid_of(grid)); });
  module.def("vh_grid_map", [](const Handle &grid, Handle &map) {
    run([&] { /* with a budget this moves blocks, which may fail */
              map.pointer = const_cast<vh_map *>(vh_grid_map(grid_of(grid)));
              return map.pointer ? VH_OK : VH_ERROR_OUT_OF_MEMORY;
    });
  });
  module.def("channel_of", [](const vh_grid_options &options, size_t channel) {
    return options.channels[channel];
  });

  FUNCTION(vh_grid_fuse, "grid", "frame");
  FUNCTION(vh_grid_fuse_batch, "grid", "frames", "count");
  FUNCTION(vh_grid_remove_frame, "grid", "frame");
  FUNCTION(vh_grid_move_frame, "grid", "frame", "new_world_from_camera");
  FUNCTION(vh_grid_check_pose, "grid", "world_from_camera");
  FUNCTION(vh_grid_touch, "grid", "frame", "indices", "max_count", "count");
  FUNCTION(vh_grid_voxel_centers, "grid", "indices", "count", "centers_m");
  FUNCTION(vh_grid_fuse_scan, "grid", "scan");
  FUNCTION(vh_grid_remove_scan, "grid", "scan");
  FUNCTION(vh_grid_decay, "grid", "keep");
  FUNCTION(vh_grid_prune, "grid");

  FUNCTION(vh_grid_save, "grid", "path");
  FUNCTION(vh_grid_load, "context", "path", "options", "made");
  FUNCTION(vh_grid_deserialize, "context", "data", "count", "options", "made");
  module.def("vh_grid_serialize", serialise<vh_grid, vh_grid_serialize>);
  FUNCTION(vh_grid_merge, "grid", "other", "grid_from_other");
  FUNCTION(vh_grid_import, "grid", "blocks");
  FUNCTION(vh_grid_erase_box, "grid", "min_m", "max_m", "side");
  FUNCTION(vh_grid_erase_ball, "grid", "center_m", "radius_m", "side");

  module.def("vh_grid_block_bytes",
             [](Handle &grid) { return vh_grid_block_bytes(grid_of(grid)); });
  module.def(
      "vh_grid_list_blocks",
      [](Handle &grid, bool observed, nb::handle keys, size_t room) {
        const vh_block_choice choice = observed ? VH_BLOCKS_OBSERVED : VH_BLOCKS_ALLOCATED;
        int32_t *to = read<int32_t *>(keys, "keys");
        size_t count = 0;
        run([&] { return vh_grid_list_blocks(grid_of(grid), choice, to, room, &count); });
        return count;
      },
      "grid"_a, "observed"_a, "keys"_a.none(), "max_count"_a);
  FUNCTION(vh_grid_load_part, "context", "path", "part", "parts", "options", "made");
  module.def("vh_grid_save_blocks", save_blocks);
  FUNCTION(vh_grid_get_blocks, "grid", "keys", "count", "sums");
  FUNCTION(vh_grid_add_blocks, "grid", "keys", "count", "sums");
  FUNCTION(vh_grid_erase_blocks, "grid", "keys", "count");

  FUNCTION(vh_tracker_create, "grid", "options", "made");
  FUNCTION(vh_tracker_set_pose, "tracker", "world_from_camera");
  FUNCTION(vh_tracker_track, "tracker", "frame", "result");
  FUNCTION(vh_tracker_step, "tracker", "frame", "view", "result");
  FUNCTION(vh_tracker_get_result, "tracker", "result");
}
