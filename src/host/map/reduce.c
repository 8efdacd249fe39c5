/* Reducing per-point values by index. */
#include "map.h"

static vh_status check_reduction(const vh_map *map, const vh_reduction *io) {
  const vh_map_options *options = &map->options;
  VH_REQUIRE((unsigned)io->type <= VH_VALUE_UINT8, "`type` is %d, which is no vh_value_type",
             io->type);
  VH_REQUIRE(io->channels >= 1 && io->channels <= VH_MAP_MAX_CHANNELS,
             "`channels` is %d; give 1 to %d", io->channels, VH_MAP_MAX_CHANNELS);
  VH_REQUIRE(!options->fixed_capacity || io->channels <= options->max_channels,
             "this fixed-capacity map has scratch to reduce %d channels, not %d; raise its "
             "`max_channels`",
             options->max_channels, io->channels);
  VH_REQUIRE(io->count <= VH_MAP_MAX_COUNT, "%zu points are too many; the most is %d", io->count,
             VH_MAP_MAX_COUNT);
  VH_REQUIRE(io->rows <= options->capacity, "`rows` is %zu, above the map's capacity of %zu",
             io->rows, options->capacity);
  VH_REQUIRE(io->indices || !io->count, "the reduction's `indices` are NULL");
  VH_REQUIRE(io->values || !io->count || !(io->sums || io->mins || io->maxs || io->means),
             "the reduction's `values` are NULL, so only `counts` can be written");
  return VH_OK;
}

static void bring_to_device(vh_call *call, vh_reduction *io) {
  const size_t channels = (size_t)io->channels, cells = io->rows * channels;
  const size_t value = io->type == VH_VALUE_UINT8 ? 1 : 4,
               sum = io->type == VH_VALUE_FLOAT32 ? 4 : 8;
  io->indices = vh_call_input(call, io->indices, io->count * 4, 4, "indices");
  io->values = vh_call_input(call, io->values, io->count * channels * value, value, "values");
  io->counts = vh_call_output(call, io->counts, io->rows * 4, 4, "counts");
  io->sums = vh_call_output(call, io->sums, cells * sum, sum, "sums");
  io->mins = vh_call_output(call, io->mins, cells * value, value, "mins");
  io->maxs = vh_call_output(call, io->maxs, cells * value, value, "maxs");
  io->means = vh_call_output(call, io->means, cells * 4, 4, "means");
}

vh_status vh_map_reduce(vh_map *map, const vh_reduction *reduction) {
  VH_NOT_NULL(map);
  VH_NOT_NULL(reduction);
  vh_reducer job = {0};
  vh_reduction *io = &job.io;
  VH_TRY(VH_READ_STRUCT(vh_reduction, io, reduction));
  if (!io->channels) io->channels = 1;
  VH_TRY(check_reduction(map, io));
  if (!io->rows) return VH_OK;

  vh_call call;
  vh_map_begin_batch(&call, map);
  bring_to_device(&call, io);
  vh_scratch_for_reducing(&call, map, &job);
  if (io->count) VH_STEP(&call, reduce, &job);
  vh_call_run(&call, VH_PASS_reduce_results, &job, io->rows * (size_t)io->channels);
  return vh_call_end(&call);
}
