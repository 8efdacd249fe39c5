#include "grid_check.h"

#include "harness.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#define SAMPLE_BLOCKS 256
#define TRUNCATION_VOXELS 4
#define SHARE_THAT_MAY_DIFFER 0.005 /* under 0.001 do */

typedef struct voxel {
  int distance_sum, samples, color_sums[3], color_samples;
} voxel;

struct grid_sample {
  double voxel_size_m;
  reference blocks;
  voxel voxels[SAMPLE_BLOCKS][VH_BLOCK_VOXELS];
};

static int coordinate_in_block(int place, int axis) { return place >> (3 * axis) & 7; }

/* Gives the block of a position counted in voxels, and returns its voxel's place there. */
static int locate(const double position[3], int32_t block[3]) {
  int place = 0;
  for (int axis = 0; axis < 3; axis++) {
    block[axis] = (int32_t)floor(position[axis] / VH_BLOCK_SIDE);
    place |= ((int)floor(position[axis]) - block[axis] * VH_BLOCK_SIDE) << (3 * axis);
  }
  return place;
}

static void expect_agreement(const char *what, size_t differing, size_t compared) {
  if (compared == 0 || (double)differing > SHARE_THAT_MAY_DIFFER * (double)compared)
    wrong("%zu of %zu sampled %s differ from the reference", differing, compared, what);
}

/* ---- The reference ---- */

/* Recorded rotations are not quite orthonormal, so the transpose will not do. */
static void invert_rotation(const double *pose, double inverse[3][3]) {
  for (int i = 0; i < 3; i++)
    for (int j = 0; j < 3; j++) {
      int r = 4 * ((j + 1) % 3), s = 4 * ((j + 2) % 3), c = (i + 1) % 3, d = (i + 2) % 3;
      inverse[i][j] = pose[r + c] * pose[s + d] - pose[r + d] * pose[s + c];
    }
  double determinant = pose[0] * inverse[0][0] + pose[1] * inverse[1][0] + pose[2] * inverse[2][0];
  for (int i = 0; i < 9; i++) inverse[i / 3][i % 3] /= determinant;
}

/* Adds the frame's sample at a point in camera coordinates. Returns whether it is in the band. */
static bool observe(const vh_frame *frame, const double point[3], double truncation, voxel *sums) {
  const vh_camera *camera = &frame->camera;
  if (point[2] <= 0) return false;
  const double x = point[0] / point[2], y = point[1] / point[2], r2 = x * x + y * y;
  const double gain = 1 + r2 * (camera->k1 + r2 * (camera->k2 + r2 * camera->k3)) +
                      2 * (camera->p2 * x + camera->p1 * y);
  double u = floor(camera->fx * (x * gain + camera->p2 * r2) + camera->cx + 0.5);
  double v = floor(camera->fy * (y * gain + camera->p1 * r2) + camera->cy + 0.5);
  if (u < 0 || v < 0 || u >= camera->width || v >= camera->height) return false;
  size_t pixel = (size_t)(v * camera->width + u);
  double depth = depth_at(frame, pixel), distance = (depth - point[2]) / truncation;
  if (depth == 0 || distance < -1) return false;
  sums->distance_sum += VH_DISTANCE_LEVELS + (int)lround(VH_DISTANCE_LEVELS * fmin(distance, 1));
  sums->samples++;
  if (distance > 1) return false;
  for (size_t c = 0; c < 3; c++) sums->color_sums[c] += frame->color[3 * pixel + c];
  sums->color_samples++;
  return true;
}

static void fuse_block(const vh_frame *frame, const int32_t block[3], double size, voxel *sums) {
  const double *pose = frame->world_from_camera;
  double inverse[3][3];
  invert_rotation(pose, inverse);
  voxel updated[VH_BLOCK_VOXELS];
  memcpy(updated, sums, sizeof updated);
  bool any_in_band = false;
  for (int place = 0; place < VH_BLOCK_VOXELS; place++) {
    double point[3] = {0};
    for (int axis = 0; axis < 3; axis++) {
      double world = (block[axis] * VH_BLOCK_SIDE + coordinate_in_block(place, axis) + 0.5) * size;
      for (int i = 0; i < 3; i++) point[i] += inverse[i][axis] * (world - pose[4 * axis + 3]);
    }
    any_in_band |= observe(frame, point, TRUNCATION_VOXELS * size, &updated[place]);
  }
  if (any_in_band) memcpy(sums, updated, sizeof updated);
}

static void free_sample(void *sample) {
  reference_free(&((grid_sample *)sample)->blocks);
  free(sample);
}

/* The blocks come from pixels of every frame, not from the grid, so a missed block shows. */
grid_sample *grid_sample_create(const scene *input, double voxel_size_m) {
  grid_sample *sample = host_allocate(1, sizeof *sample);
  at_row_end(free_sample, sample);
  sample->voxel_size_m = voxel_size_m;
  for (size_t i = 0; i < SAMPLE_BLOCKS; i++) {
    const vh_frame *frame = &input->frames[i % input->frame_count];
    double point[3];
    int32_t block[3];
    if (!point_at(frame, scramble(i, 64) % pixel_count(frame), point)) continue;
    for (int axis = 0; axis < 3; axis++) point[axis] /= voxel_size_m;
    locate(point, block);
    reference_add(&sample->blocks, block);
  }
  sequence keys = reference_keys(&sample->blocks);
#pragma omp parallel for
  for (size_t i = 0; i < keys.count; i++) {
    int32_t block[3];
    sequence_get(&keys, i, block);
    for (size_t frame = 0; frame < input->frame_count; frame++)
      fuse_block(&input->frames[frame], block, voxel_size_m, sample->voxels[i]);
  }
  return sample;
}

/* ---- Voxels ---- */

static int field(uint64_t word, int first_bit, int bits) {
  return (int)(word >> first_bit & ((1U << bits) - 1));
}

/* A distance sample on the edge between two levels may round either way. */
static bool voxel_agrees(uint64_t low, uint64_t high, const voxel *wanted) {
  return abs(field(low, 0, 24) - wanted->distance_sum) <= 2 &&
         field(low, 24, 16) == wanted->samples && field(low, 40, 24) == wanted->color_sums[0] &&
         field(high, 0, 24) == wanted->color_sums[1] &&
         field(high, 24, 24) == wanted->color_sums[2] &&
         field(high, 48, 16) == wanted->color_samples;
}

void expect_voxels(const vh_grid *grid, const grid_sample *sample) {
  const vh_map *map = vh_grid_map(grid);
  size_t blocks = 0, differing = 0, compared = 0;
  must(vh_map_size(map, &blocks));
  const int32_t *keys = downloaded(vh_map_keys(map), blocks * sizeof(int32_t[3]));
  uint64_t(*words)[2][VH_BLOCK_VOXELS] = host_allocate(SAMPLE_BLOCKS, sizeof *words);
  for (size_t index = 0; index < blocks; index++) {
    int32_t i = reference_find(&sample->blocks, &keys[3 * index]);
    for (int buffer = 0; i >= 0 && buffer < 2; buffer++) {
      const uint64_t *values = vh_map_values(map, buffer);
      must(vh_context_copy(context, words[i][buffer], values + index * VH_BLOCK_VOXELS,
                           sizeof words[i][buffer]));
    }
  }
  for (size_t i = 0; i < sample->blocks.size; i++)
    for (int place = 0; place < VH_BLOCK_VOXELS; place++) {
      const voxel *wanted = &sample->voxels[i][place];
      compared += wanted->samples > 0;
      differing += !voxel_agrees(words[i][0][place], words[i][1][place], wanted);
    }
  free(words);
  expect_agreement("voxels", differing, compared);
}

/* ---- Meshes ---- */

/* What the eight voxels from one place up say about the mesh between them. */
typedef struct cube {
  bool is_decided; /* within one block, and with no corner at exactly zero */
  bool has_surface;
  double darkest[3], brightest[3];
} cube;

static cube cube_at(const voxel *block, int place) {
  cube result = {.darkest = {255, 255, 255}};
  for (int axis = 0; axis < 3; axis++)
    if (coordinate_in_block(place, axis) == VH_BLOCK_SIDE - 1) return result;
  int observed = 0, behind = 0, zeros = 0;
  for (int corner = 0; corner < 8; corner++) {
    const voxel *v = &block[place + (corner & 1) + (corner & 2) * 4 + (corner & 4) * 16];
    int distance = v->distance_sum - VH_DISTANCE_LEVELS * v->samples;
    observed += v->samples > 0;
    behind += distance < 0;
    zeros += v->samples > 0 && distance == 0;
    for (int c = 0; c < 3 && v->color_samples; c++) {
      double mean = (double)v->color_sums[c] / v->color_samples;
      result.darkest[c] = fmin(result.darkest[c], mean);
      result.brightest[c] = fmax(result.brightest[c], mean);
    }
  }
  result.is_decided = zeros == 0;
  result.has_surface = observed == 8 && behind > 0 && behind < 8;
  return result;
}

static bool vertex_fits(const cube *around, const float *normal, const uint8_t *color) {
  double length_squared = 0;
  for (int c = 0; c < 3; c++) {
    if (color[c] < around->darkest[c] - 2 || color[c] > around->brightest[c] + 2) return false;
    length_squared += normal[c] * normal[c];
  }
  return fabs(length_squared - 1) < 1e-3;
}

/* Notes for each sampled cube a vertex, plus one, of a triangle that lies in it. */
static void place_triangles(const vh_mesh *mesh, const grid_sample *sample,
                            int32_t (*vertices)[VH_BLOCK_VOXELS]) {
  const float *positions = downloaded(mesh->positions, mesh->vertex_count * sizeof(float[3]));
  const int32_t *corners = downloaded(mesh->triangles, mesh->triangle_count * sizeof(int32_t[3]));
  for (size_t t = 0; t < mesh->triangle_count; t++, corners += 3) {
    double centre[3] = {-0.5, -0.5, -0.5}; /* cubes begin at voxel centres */
    for (size_t i = 0; i < 3; i++) {
      size_t vertex = (size_t)corners[i];
      if (vertex >= mesh->vertex_count) {
        wrong("triangle %zu names vertex %d of %zu", t, corners[i], mesh->vertex_count);
        return;
      }
      for (size_t axis = 0; axis < 3; axis++)
        centre[axis] += positions[3 * vertex + axis] / (3 * sample->voxel_size_m);
    }
    int32_t block[3];
    int place = locate(centre, block);
    int32_t index = reference_find(&sample->blocks, block);
    if (index >= 0) vertices[index][place] = corners[0] + 1;
  }
}

void expect_mesh(const vh_mesh *mesh, const grid_sample *sample) {
  const float *normals = downloaded(mesh->normals, mesh->vertex_count * sizeof(float[3]));
  const uint8_t *colors = downloaded(mesh->colors, mesh->vertex_count * 3);
  int32_t(*vertices)[VH_BLOCK_VOXELS] = host_allocate(SAMPLE_BLOCKS, sizeof *vertices);
  place_triangles(mesh, sample, vertices);
  size_t differing = 0, compared = 0;
  for (size_t i = 0; i < sample->blocks.size; i++)
    for (int place = 0; place < VH_BLOCK_VOXELS; place++) {
      cube wanted = cube_at(sample->voxels[i], place);
      if (!wanted.is_decided) continue;
      ptrdiff_t vertex = vertices[i][place] - 1;
      compared += wanted.has_surface;
      if (vertex >= 0 && wanted.has_surface)
        differing += !vertex_fits(&wanted, &normals[3 * vertex], &colors[3 * vertex]);
      else
        differing += vertex >= 0 || wanted.has_surface;
    }
  free(vertices);
  expect_agreement("cubes", differing, compared);
}
