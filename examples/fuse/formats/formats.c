#include "formats.h"

#include "base/text.h"

const mesh_format *mesh_format_of(const char *path) {
  /* PLY under one of these names would only puzzle the program that opens it. */
  static const char *const others[] = {".gltf", ".stl", ".off", ".fbx", ".dae",
                                       ".usdz", ".pcd", ".xyz", ".las", ".laz"};
  for (size_t i = 0; i < sizeof others / sizeof *others; i++)
    if (has_suffix(path, others[i])) return NULL;
  if (has_suffix(path, ".obj")) return &obj_format;
  return has_suffix(path, ".glb") ? &glb_format : &ply_format;
}
