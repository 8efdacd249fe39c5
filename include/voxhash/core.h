/* Status codes, the context, and memory on the context's device.
 *
 * Conventions of the whole API:
 *  - Structs that begin with `struct_size` need it set to their sizeof. Their other fields take
 *    the default when zero, and a NULL options pointer means all defaults.
 *  - Work is ordered on the context's stream. A call waits for it only where its comment says so,
 *    but any call on a grid with a memory budget may wait.
 *  - An array may be in host memory or on the context's device. On a GPU, a call that is given a
 *    host array copies it through temporary device memory and waits, so the array is ready when
 *    the call returns.
 *  - One object takes one call at a time. Separate objects, of one context or several, may be used
 *    on separate threads.
 */
#ifndef VOXHASH_CORE_H
#define VOXHASH_CORE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

#define VH_VERSION "0.1.0"

#if defined(_WIN32) && defined(VH_BUILDING_LIBRARY)
#define VH_API __declspec(dllexport)
#elif defined(_WIN32)
#define VH_API
#else
#define VH_API __attribute__((visibility("default")))
#endif

#ifdef __cplusplus
extern "C" {
#endif

typedef enum vh_status {
  VH_OK = 0,
  VH_ERROR_INVALID_ARGUMENT, /**< a bad or missing argument, or one past a stated limit */
  VH_ERROR_OUT_OF_MEMORY,    /**< an allocation failed, or would pass the context's limit */
  VH_ERROR_FULL,             /**< a batch, frame or scan did not fit a capacity */
  VH_ERROR_NO_DEVICE,        /**< the device asked for is absent or cannot run this build */
  VH_ERROR_CAPTURE,          /**< the call cannot be captured in a CUDA graph */
  VH_ERROR_CUDA,             /**< the CUDA runtime reported a failure */
  VH_ERROR_IO,               /**< a file could not be read or written */
  VH_ERROR_FORMAT,           /**< a file is cut, damaged, of another kind or of a later version */
  VH_ERROR_PINNED,           /**< the call would move or renumber storage that is pinned */
  VH_ERROR_BUDGET /**< a grid's memory budget is too small; the message says what will do */
} vh_status;

/** A few words for the status, such as "out of memory". */
VH_API const char *vh_status_name(vh_status status);

/** The cause and remedy of this thread's latest failure. Valid until its next failure. */
VH_API const char *vh_last_error(void);

/** The version of the library that is running, to compare with VH_VERSION. */
VH_API const char *vh_version(void);

/** Takes the next bytes of an object that is being serialised. False ends the call with
 *  VH_ERROR_IO. */
typedef bool vh_writer(void *user, const void *bytes, size_t count);

/* ---- The context ---- */

/** A device, a stream and an allocator, shared by the objects made from it. */
typedef struct vh_context vh_context;

typedef enum vh_device_kind {
  VH_DEVICE_AUTO = 0, /**< the best CUDA GPU that works, else the CPU */
  VH_DEVICE_CPU,
  VH_DEVICE_CUDA
} vh_device_kind;

typedef enum vh_allocator_kind {
  /** What VOXHASH_ALLOCATOR names, if it is set. Else the CUDA pool on a GPU that has pools, the
   *  caching pool on any other GPU, and plain on the CPU. */
  VH_ALLOCATOR_AUTO = 0,
  VH_ALLOCATOR_PLAIN,     /**< cudaMalloc, where each free waits, or the C library's heap */
  VH_ALLOCATOR_CUDA_POOL, /**< a private stream-ordered pool, which keeps freed memory for reuse */
  VH_ALLOCATOR_CACHING,   /**< voxhash's own pool, over plain allocations */
  VH_ALLOCATOR_CALLBACKS  /**< the caller's; implied by `callbacks` */
} vh_allocator_kind;

/** The name that VOXHASH_ALLOCATOR takes, such as "cuda_pool". */
VH_API const char *vh_allocator_name(vh_allocator_kind allocator);

#define VH_CALLBACK_ALIGNMENT 64

/** Both run with the context's device current, on whichever threads use the context, until its last
 *  object is destroyed. `stream` is the context's at that time, and NULL on the CPU. */
typedef struct vh_allocator_callbacks {
  /** Returns the device's memory, ready for work on `stream`, or NULL. It must be aligned to
   *  VH_CALLBACK_ALIGNMENT bytes; 256 is fastest. */
  void *(*allocate)(void *user, size_t bytes, void *stream);
  /** Work that is already on `stream` may still use the memory. */
  void (*release)(void *user, void *memory, size_t bytes, void *stream);
  void *user;
} vh_allocator_callbacks;

typedef struct vh_context_options {
  size_t struct_size;
  vh_device_kind device;
  /** Which CUDA device. With VH_DEVICE_AUTO, 0 means the best one or, if `stream` is set, the
   *  current one. */
  int ordinal;
  void *stream; /**< a cudaStream_t that outlives its use here; default: CUDA's default stream */
  vh_allocator_kind allocator;
  /** Threads that work on the host: for a GPU, on long host arrays, imports and a budget's blocks.
   *  Default: OpenMP's choice. Never changes a result. */
  int threads;
  size_t memory_limit_bytes; /**< most bytes in use on the device at once; default: no limit */
  /** Most freed bytes that a pool keeps; default: an eighth of a GPU's memory, 1 GiB on the CPU. */
  size_t cache_limit_bytes;
  vh_allocator_callbacks callbacks; /**< these need a `device` other than VH_DEVICE_AUTO */
} vh_context_options;

typedef struct vh_context_info {
  size_t struct_size;
  vh_device_kind device; /**< never AUTO */
  int ordinal;
  vh_allocator_kind allocator; /**< never AUTO */
  int threads;                 /**< 0 on a GPU */
  const char *device_name;     /**< such as "NVIDIA H100 80GB HBM3" or "CPU"; the context's own */
  const char *why_cpu;         /**< why AUTO chose no GPU, else ""; the context's own */
  size_t bytes_in_use, peak_bytes;
  size_t cached_bytes, cache_limit_bytes; /**< a pool's; 0 with other allocators */
  uint64_t total_bytes; /**< the GPU's memory; on the CPU, the machine's or container's */
} vh_context_info;

/** Runs the health check of device.h on a GPU, and waits for that alone. */
VH_API vh_status vh_context_create(const vh_context_options *options, vh_context **context);

/** Gives up the caller's hold. The context lives on until every object made from it is
 *  destroyed, and then waits for its stream. NULL is allowed, as in every destroy call. */
VH_API void vh_context_destroy(vh_context *context);

VH_API vh_status vh_context_get_info(const vh_context *context, vh_context_info *info);

/** Moves later work to `stream`, ordered after the work so far. Call it before a capture begins,
 *  and while no other thread uses the context. It does nothing on the CPU. */
VH_API vh_status vh_context_set_stream(vh_context *context, void *stream);

/** Waits for the stream. Returns, once, an error that a fixed-capacity object has latched since the
 *  last wait: VH_ERROR_FULL, or VH_ERROR_INVALID_ARGUMENT for a bad pose in device memory. */
VH_API vh_status vh_context_wait(vh_context *context);

/** Replaces `memory_limit_bytes`, for example once the device is known. It must be 0 for none, or
 * at least what is in use. No other thread may be using the context. */
VH_API vh_status vh_context_set_memory_limit(vh_context *context, size_t bytes);

/** Gives a pool's cached memory back to the system. May wait. */
VH_API vh_status vh_context_trim(vh_context *context);

/* ---- Memory, for callers that use no CUDA themselves ---- */

typedef struct vh_buffer {
  void *data;
  size_t bytes;
} vh_buffer;

/** Takes uninitialised memory on the context's device from its allocator. Destroy it before the
 *  context: a buffer has no hold of its own. */
VH_API vh_status vh_buffer_create(vh_context *context, size_t bytes, vh_buffer *buffer);

/** Returns the memory once the work so far has run, and zeroes `buffer`. */
VH_API void vh_buffer_destroy(vh_context *context, vh_buffer *buffer);

/** Copies between any two of host and device memory, in stream order. Waits if either is host. */
VH_API vh_status vh_context_copy(vh_context *context, void *to, const void *from, size_t bytes);

#ifdef __cplusplus
}
#endif
#endif
