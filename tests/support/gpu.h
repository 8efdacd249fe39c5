/* The tests' own kernels and CUDA calls. Each returns NULL, or the runtime's message. */
#ifndef TESTS_GPU_H
#define TESTS_GPU_H

#include <voxhash/grid_device.cuh>

#ifdef __cplusplus
extern "C" {
#endif

typedef struct gather_job {
  const uint8_t *from;
  const int32_t *indices;
  size_t row_bytes;
  uint8_t *to;
} gather_job;

VH_INLINE void gather_one(const gather_job *job, size_t i) {
  memcpy(job->to + i * job->row_bytes, job->from + (size_t)job->indices[i] * job->row_bytes,
         job->row_bytes);
}

typedef struct view_answer {
  int32_t index, index3; /* from vh_view_find and vh_view_find3 */
  int32_t is_active;     /* of the index i - 2 */
  int32_t key_matches;
} view_answer;

/* Looks up distinct keys, and inverts the last byte of each one's value in buffer 1. */
typedef struct view_job {
  vh_map_view view;
  const uint8_t *keys;
  size_t key_bytes, value_bytes;
  view_answer *answers;
} view_job;

VH_INLINE void view_one(const view_job *job, size_t i) {
  const uint8_t *key = job->keys + i * job->key_bytes;
  int32_t xyz[3] = {0, 0, 0};
  memcpy(xyz, key, VH_MIN(job->key_bytes, sizeof xyz));
  view_answer answer = {vh_view_find(&job->view, key),
                        vh_view_find3(&job->view, xyz[0], xyz[1], xyz[2]),
                        vh_view_is_active(&job->view, (int32_t)i - 2), 1};
  if (answer.index >= 0) {
    const uint8_t *stored = (const uint8_t *)vh_view_key(&job->view, answer.index);
    for (size_t b = 0; b < job->key_bytes; b++) answer.key_matches &= stored[b] == key[b];
    ((uint8_t *)vh_view_value(&job->view, 1, answer.index))[job->value_bytes - 1] ^= 0xff;
  }
  job->answers[i] = answer;
}

#define RULE_VOXELS ((size_t)32 * 32 * 32)

typedef struct rule_answer {
  int64_t voxel;
  double centre[3];
  vh_voxel_means means;
} rule_answer;

/* Writes each voxel that exists in a box round the origin, and reads it back. */
typedef struct rule_job {
  vh_grid_view view;
  bool clears, colors;
  float distance_m;
  uint32_t weight;
  rule_answer *answers;
} rule_job;

VH_INLINE int32_t rule_coordinate(size_t i, int axis) { return (int32_t)(i >> 5 * axis & 31) - 19; }

VH_INLINE void rule_one(const rule_job *job, size_t i) {
  const uint8_t rgb[3] = {255, 7, 90};
  const int64_t voxel = vh_voxel_find(&job->view, rule_coordinate(i, 0), rule_coordinate(i, 1),
                                      rule_coordinate(i, 2));
  job->answers[i].voxel = voxel;
  if (voxel < 0) return;
  if (job->clears) vh_voxel_clear(&job->view, voxel);
  vh_voxel_add(&job->view, voxel, job->distance_m, job->weight, job->colors ? rgb : NULL);
  for (int a = 0; a < 3; a++) job->answers[i].centre[a] = vh_voxel_center(&job->view, voxel, a);
  job->answers[i].means = vh_voxel_read(&job->view, voxel);
}

/* These run on the default stream, and wait. */
const char *gpu_gather(const gather_job *job, size_t count);
const char *gpu_view(const view_job *job, size_t count);
const char *gpu_rule(const rule_job *job, size_t count);

/* A stream that the default stream does not order, so that stray work on that one is a race. */
const char *gpu_stream_create(void **stream);
const char *gpu_stream_destroy(void *stream);

const char *gpu_capture_begin(void *stream);
/* Fails if the graph allocates or frees memory. */
const char *gpu_capture_end(void *stream, void **graph);
const char *gpu_graph_launch(void *graph, void *stream);
const char *gpu_graph_destroy(void *graph);

#ifdef __cplusplus
}
#endif
#endif
