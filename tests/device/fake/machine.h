/* A made-up machine behind the CUDA runtime's calls, so that the library's own CUDA host code runs
 * where there is no GPU. Its memory is the host's, and of the kernels only the probe runs. */
#ifndef TESTS_FAKE_MACHINE_H
#define TESTS_FAKE_MACHINE_H

#include <cuda_runtime_api.h>
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define GIB ((uint64_t)1 << 30)

typedef struct fake_gpu {
  const char *name;
  int capability, bus_width_bits;
  uint64_t total_bytes;
  bool has_pools;
  enum cudaComputeMode mode;
  cudaError_t start_error, code_error;
  bool miscounts;
  /* What has happened to it. */
  _Atomic bool started;
  _Atomic uint64_t used_bytes;
} fake_gpu;

typedef struct fake_machine {
  int driver_version;
  cudaError_t count_error;
  int count;
  fake_gpu gpus[3];
  _Atomic int open_handles; /* events, streams, pools and pinned blocks */
  _Atomic int strays;       /* calls on memory of another device than the current one */
} fake_machine;

/* At first: an old card without pools, the best card, and a middling one with the most memory. */
extern fake_machine machine;

#endif
