/* The context. Its fields are fixed at creation or changed atomically, so threads may share it. */
#ifndef VH_HOST_CONTEXT_H
#define VH_HOST_CONTEXT_H

#include <voxhash/device.h>

#include "backend.h"
#include "memory/memory.h"
#include "status.h"

/* Host memory that the device writes. Reading it is several microseconds faster than a copy. */
typedef struct vh_mailbox {
  uint64_t latch;
  uint64_t answers[32];
  VH_ALIGNED(16) char board[512 << 10]; /* for a longer answer; see `board_lock` */
} vh_mailbox;

/* Not the board, which would take longer than all else in opening the CPU. */
static inline void vh_mailbox_clear(vh_mailbox *mailbox) {
  memset(mailbox, 0, offsetof(vh_mailbox, board));
}

typedef struct vh_relay vh_relay;

typedef struct vh_cuda_device {
  void *stream, *handover, *pool; /* cudaStream_t, cudaEvent_t, cudaMemPool_t */
  uint64_t pool_threshold;
  uint32_t multiprocessors, threads_per_multiprocessor, shared_bytes_per_block, cache_bytes;
  bool cooperative; /* a kernel's blocks can wait for each other */
  bool overlapping; /* a kernel can be launched before the one ahead of it has ended */
  vh_relay *relay;  /* for long copies of pageable memory; see cuda/transfer.c */
  uint32_t relay_lock;
} vh_cuda_device;

struct vh_context {
  const vh_backend *backend;
  vh_device_kind device;
  int ordinal;
  int threads;          /* that may work for it on the host */
  uint64_t total_bytes; /* of the device */
  vh_cuda_device cuda;
  vh_context *served; /* held. If set, this is a CPU context that keeps that one's paged blocks */
  vh_mailbox *mailbox;
  uint32_t answers_taken; /* a bit for each */
  uint32_t board_lock;    /* a call that finds it taken does without the board */
  uint32_t holders;
  vh_diagnosis diagnosis; /* of the GPU, also when opening it has failed */
  vh_memory memory;
  char name[256], why_cpu[VH_MESSAGE_BYTES];
};

/* Whether its passes can read the other's objects. */
static inline bool vh_context_reaches(const vh_context *context, const vh_context *other) {
  return context == other || (context->device == VH_DEVICE_CPU && other->device == VH_DEVICE_CPU);
}

/* Adds a hold, which vh_context_destroy gives up. */
vh_context *vh_context_hold(vh_context *context);

/* Returns all that an open context has taken, but not its own bytes. */
void vh_context_close(vh_context *context);

#endif
