/* The machine's CUDA devices: what they are, whether they work, and which to use.
 *
 * Every call answers also in a build without CUDA and on a machine without a driver, and may be
 * made on any thread. Make none during a graph capture. */
#ifndef VOXHASH_DEVICE_H
#define VOXHASH_DEVICE_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

/** Versions are CUDA's numbers, 1000 * major + 10 * minor, or 0 for what is absent. */
typedef struct vh_cuda_info {
  size_t struct_size;
  int device_count;   /**< 0 if CUDA cannot start; vh_device_check_health then says why */
  int current_device; /**< this thread's, or -1 if there is none */
  int driver_version; /**< the latest CUDA that the driver supports */
  int runtime_version;
  int built_version;         /**< of the toolkit that built the library */
  const char *architectures; /**< built for, in CMake's terms: "80-real 90"; "" without CUDA */
} vh_cuda_info;

VH_API vh_status vh_cuda_get_info(vh_cuda_info *info);

typedef enum vh_compute_mode {
  VH_COMPUTE_SHARED = 0,
  VH_COMPUTE_EXCLUSIVE, /**< one process at a time */
  VH_COMPUTE_PROHIBITED
} vh_compute_mode;

typedef struct vh_device_info {
  size_t struct_size;
  char name[256];
  int compute_capability; /**< 10 * major + minor, such as 86 */
  uint64_t total_bytes;
  uint64_t free_bytes; /**< 0 if the device is busy or prohibited */

  int multiprocessors;
  int shared_bytes_per_block;
  int shared_bytes_per_block_opt_in; /**< for a kernel that asks for more */
  int shared_bytes_per_multiprocessor;
  int registers_per_block, registers_per_multiprocessor;
  int warp_size;
  int max_threads_per_block, max_threads_per_multiprocessor;
  int max_blocks_per_multiprocessor;
  int max_block_size[3], max_grid_size[3];

  int max_texture_1d, max_texture_2d[2], max_texture_3d[3];
  int texture_alignment_bytes, texture_pitch_alignment_bytes;
  int constant_bytes, l2_cache_bytes;
  int max_pitch_bytes;

  int clock_khz, memory_clock_khz;
  int bus_width_bits;
  uint64_t peak_bytes_per_s; /**< the bus's width at twice the memory clock */

  vh_compute_mode compute_mode;
  int copy_engines;
  bool kernel_timeout; /**< a watchdog ends long kernels */
  bool concurrent_kernels;
  bool integrated; /**< shares the host's memory */
  bool maps_host_memory;
  bool unified_addressing;
  bool double_precision;
  bool memory_pools; /**< whether the device and its driver have them */
} vh_device_info;

/** Starts CUDA on the device, to learn its free memory. */
VH_API vh_status vh_device_get_info(int ordinal, vh_device_info *info);

/* ---- Checks. A device that fails gives VH_ERROR_NO_DEVICE, and vh_last_error says why. ---- */

typedef struct vh_device_requirements {
  size_t struct_size;
  int min_compute_capability; /**< 10 * major + minor */
  uint64_t min_total_bytes;
  uint64_t min_free_bytes; /**< if set, the check starts CUDA on the device */
} vh_device_requirements;

VH_API vh_status vh_device_check_requirements(int ordinal,
                                              const vh_device_requirements *requirements);

typedef enum vh_diagnosis {
  VH_DIAGNOSIS_HEALTHY = 0,
  VH_DIAGNOSIS_BUILT_WITHOUT_CUDA,
  VH_DIAGNOSIS_NO_DRIVER,
  VH_DIAGNOSIS_OLD_DRIVER,
  VH_DIAGNOSIS_NO_DEVICE,
  VH_DIAGNOSIS_NO_CODE, /**< the library was not compiled for this GPU */
  VH_DIAGNOSIS_BUSY,    /**< held by another process, prohibited, or out of memory */
  VH_DIAGNOSIS_FAULTY   /**< anything else, a wrong answer included */
} vh_diagnosis;

/** One word for programs to read, such as "old_driver". */
VH_API const char *vh_diagnosis_name(vh_diagnosis diagnosis);

/** Launches a kernel and reads its answer back, as vh_context_create does. May wait for the
 *  device's other work.
 *
 *  @param diagnosis  out; may be NULL
 */
VH_API vh_status vh_device_check_health(int ordinal, vh_diagnosis *diagnosis);

/* ---- Selection. To use a device, give a context VH_DEVICE_CUDA and its ordinal. ---- */

typedef enum vh_selection {
  VH_SELECT_BEST = 0,   /**< by peak bandwidth, then total memory, then lowest ordinal */
  VH_SELECT_ROUND_ROBIN /**< each in turn, across all threads of the process */
} vh_selection;

/** Picks a device that passes both checks. If none does, the message says why each one failed.
 *
 *  @param requirements  may be NULL
 *  @param ordinal       out, or -1
 */
VH_API vh_status vh_device_select(vh_selection selection,
                                  const vh_device_requirements *requirements, int *ordinal);

#ifdef __cplusplus
}
#endif
#endif
