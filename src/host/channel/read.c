/* Reading a channel at points, along rays and at a mesh's vertices. */
#include "channel.h"
#include "host/raycast/raycast.h"

static vh_status check_values(const vh_grid *grid, const vh_channel_values *given,
                              vh_channel_values *values) {
  VH_TRY(VH_READ_STRUCT(vh_channel_values, values, given));
  VH_REQUIRE(values->channel >= 0 && (size_t)values->channel < grid->options.channel_count,
             "`channel` is %d, but the grid has %zu; define them in its options", values->channel,
             grid->options.channel_count);
  VH_REQUIRE(grid->channels[values->channel].kind == VH_CHANNEL_LABELS ||
                 (!values->labels && !values->confidences),
             "channel %d holds features; leave `labels` and `confidences` NULL", values->channel);
  return VH_OK;
}

/* All of the job but where to read. */
static vh_channel_reading begin_reading(vh_call *call, const vh_grid *grid,
                                        vh_channel_values values, size_t count) {
  const vh_blocks blocks = vh_blocks_of(grid);
  const double max_value = grid->channels[values.channel].max_value;
  vh_channel_reading job = {.field = vh_field_of_blocks(&blocks),
                            .cells = vh_cells_of(grid, (size_t)values.channel),
                            .voxels_per_m = 1 / grid->voxel_size_m,
                            .units_per_level =
                                max_value ? (float)(max_value / VH_FEATURE_LEVELS) : 1};
  /* Each thread finds the cells for itself, so it should have several components to repay that. */
  if (values.features)
    job.group_bits =
        VH_MIN(vh_highest_bit(VH_DIV_UP(job.cells.size, 4)), call->context->backend->lane_bits);
  job.values.labels = vh_call_output(call, values.labels, 4 * count, 4, "labels");
  job.values.confidences = vh_call_output(call, values.confidences, 4 * count, 4, "confidences");
  job.values.features =
      vh_call_output(call, values.features, 4 * count * job.cells.size, 4, "features");
  job.values.weights = vh_call_output(call, values.weights, 4 * count, 4, "weights");
  return job;
}

vh_status vh_grid_query_channel(const vh_grid *grid, const float *points, size_t count,
                                const vh_channel_values *values) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(values);
  vh_channel_values given;
  VH_TRY(check_values(grid, values, &given));
  VH_TRY(vh_query_check(points, count, 1));
  VH_USE_WHOLE(grid, VH_READS);
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_channel_reading job = begin_reading(&call, grid, given, count);
  job.points = vh_call_input(&call, points, count * sizeof(float[3]), 4, "points");
  vh_call_run(&call, VH_PASS_read_channel, &job, count << job.group_bits);
  return vh_call_end(&call);
}

vh_status vh_grid_mesh_channel(const vh_grid *grid, const vh_mesh *mesh,
                               const vh_channel_values *values) {
  VH_NOT_NULL(mesh);
  return vh_grid_query_channel(grid, mesh->positions, mesh->vertex_count, values);
}

vh_status vh_grid_raycast_channel(vh_grid *grid, const vh_raycast *raycast,
                                  const vh_channel_values *values) {
  VH_NOT_NULL(grid);
  VH_NOT_NULL(raycast);
  VH_NOT_NULL(values);
  vh_raycast view;
  vh_channel_values given;
  VH_TRY(VH_READ_STRUCT(vh_raycast, &view, raycast));
  VH_TRY(vh_raycast_check(grid, &view));
  VH_TRY(check_values(grid, values, &given));
  const size_t pixels = (size_t)view.camera.width * (size_t)view.camera.height;
  VH_REQUIRE(view.depth_m || !grid->options.fixed_capacity || pixels <= grid->options.max_pixels,
             "a view of %zu pixels is larger than this fixed-capacity grid's `max_pixels`, %zu; "
             "give it a `depth_m`",
             pixels, grid->options.max_pixels);
  VH_USE_WHOLE(grid, VH_READS);
  vh_call call;
  vh_map_begin_batch(&call, grid->map);
  vh_raycast_place_outputs(&call, grid, &view);
  vh_channel_reading job = begin_reading(&call, grid, given, pixels);
  if (!view.depth_m) {
    vh_call_provide(&call, &grid->pixels, pixels * sizeof(float));
    view.depth_m = grid->pixels.data;
  }
  const vh_casting cast = vh_grid_cast_here(&call, grid, &view);
  job.depths_m = view.depth_m;
  job.view = cast.view, job.lens = cast.lens, job.width = (uint32_t)cast.width;
  job.view_on_device = cast.pose && cast.state ? &cast.state->view : NULL;
  vh_call_run(&call, VH_PASS_read_channel, &job, pixels << job.group_bits);
  return vh_call_end(&call);
}
