/* The tests' own kernels and CUDA calls. Each returns NULL, or the runtime's message. */
#ifndef TESTS_GPU_H
#define TESTS_GPU_H

#include <voxhash/map_device.cuh>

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

/* These two run on the default stream, and wait. */
const char *gpu_gather(const gather_job *job, size_t count);
const char *gpu_view(const view_job *job, size_t count);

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
