/* What reads a grid: mesh.h, raycast.h, occupancy.h, channel.h and esdf.h. */
#include "bind.h"

// clang-format off
static void bind_structs(nb::module_ &module) {
  STRUCT(vh_mesh_options, "MeshOptions", IN(min_views) IN(on_device) IN(points_only))
  STRUCT(vh_mesh, "Mesh",
         IN(vertex_count) OUT(triangle_count) IN(positions) OUT(normals) OUT(colors) OUT(triangles))
  STRUCT(vh_mesh_update, "MeshUpdate",
         OUT(mesh) OUT(piece_count) OUT(removed_count) OUT(pieces) OUT(removed))
  STRUCT(vh_mesh_part, "MeshPart", OUT(mesh) OUT(piece_count) OUT(borrowed_count) OUT(pieces)
         OUT(renumbered))
  STRUCT(vh_raycast, "Raycast",
         IN(camera) IN(world_from_camera) IN(min_depth_m) IN(max_depth_m) IN(min_views)
         IN(in_camera_frame) IN(depth_m) IN(vertices) IN(normals) IN(colors) IN(voxels)
         IN(voxel_weights))
  STRUCT(vh_query, "Query",
         IN(points) IN(count) IN(min_views) IN(observed) IN(distances_m) IN(gradients) IN(weights)
         IN(colors) IN(voxels) IN(voxel_weights))
  STRUCT(vh_occupancy_query, "OccupancyQuery", IN(points) IN(count) IN(min_views) IN(states))
  STRUCT(vh_channel_values, "ChannelValues",
         IN(channel) IN(labels) IN(confidences) IN(features) IN(weights))
  STRUCT(vh_esdf_options, "EsdfOptions", IN(min_views))
  STRUCT(vh_slice, "Slice",
         IN(width) IN(height) IN(origin_m) IN(column_step_m) IN(row_step_m) IN(layers)
         IN(layer_step_m) IN(distances_m) IN(gradients))
  STRUCT(vh_esdf_stats, "EsdfStats",
         OUT(voxel_size_m) OUT(range_m) OUT(tiles) OUT(updated_tiles) OUT(bytes) OUT(min_m)
         OUT(max_m))
}
// clang-format on

template <class T> static T contents(const Handle &handle) { return *(const T *)handle.pointer; }

static void renumber_part(const Array &pieces, const Array &triangles,
                          const Array &first_vertices) {
  vh_mesh_part part = {};
  part.pieces = (vh_mesh_piece *)pieces.data, part.piece_count = pieces.count();
  part.mesh.triangles = (int32_t *)triangles.data, part.mesh.triangle_count = triangles.count();
  run([&] { return vh_mesh_part_renumber(&part, (const int32_t *)first_vertices.data); });
}

/* Nothing is allocated for a size that the library is about to refuse. */
static nb::typed<nb::tuple, int, int> image_shape(nb::handle width, nb::handle height) {
  const int columns = read<int>(width, "width"), rows = read<int>(height, "height");
  const bool fits = std::min(columns, rows) > 0 && std::max(columns, rows) <= VH_MAX_IMAGE_SIDE;
  return nb::make_tuple(fits ? rows : 0, fits ? columns : 0);
}

void bind_reading(nb::module_ &module) {
  static_assert(sizeof(vh_mesh_piece) == 7 * sizeof(int32_t), "as PIECE in _meshes.py has it");
  bind_structs(module);
  FUNCTION(vh_grid_extract_mesh, "grid", "options", "made");
  FUNCTION(vh_grid_update_mesh, "grid", "options", "made");
  FUNCTION(vh_grid_extract_part, "grid", "options", "box", "made");
  module.def("vh_mesh_part_renumber", renumber_part);
  FUNCTION(vh_grid_mark_changed, "grid", "indices", "count");
  FUNCTION(vh_grid_mark_all_changed, "grid");
  module.def("mesh_of", contents<vh_mesh>);
  module.def("update_of", contents<vh_mesh_update>);
  module.def("part_of", contents<vh_mesh_part>);

  module.def("image_shape", image_shape);
  FUNCTION(vh_grid_raycast, "grid", "raycast");
  FUNCTION(vh_grid_query, "grid", "query");
  FUNCTION(vh_grid_query_occupancy, "grid", "query");
  FUNCTION(vh_grid_query_channel, "grid", "points", "count", "values");
  FUNCTION(vh_grid_raycast_channel, "grid", "raycast", "values");
  FUNCTION(vh_grid_mesh_channel, "grid", "mesh", "values");

  FUNCTION(vh_esdf_create, "grid", "range_m", "options", "made");
  FUNCTION(vh_esdf_update, "esdf");
  FUNCTION(vh_esdf_query, "esdf", "points", "count", "distances_m", "gradients");
  FUNCTION(vh_esdf_slice, "esdf", "slice");
  FUNCTION(vh_esdf_get_stats, "esdf", "stats");
}
