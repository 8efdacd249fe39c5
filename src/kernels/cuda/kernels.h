/* The entries of the CUDA back end's table that launch kernels; see host/backend.h. */
#ifndef VH_KERNELS_CUDA_KERNELS_H
#define VH_KERNELS_CUDA_KERNELS_H

#include <cuda_runtime_api.h>

#include "host/call.h"

#ifdef __cplusplus
extern "C" {
#endif

/* Fails the call unless `error` is cudaSuccess. `doing` completes "CUDA failed while". */
bool vh_cuda_check(vh_call *call, cudaError_t error, const char *doing);

/* The architecture, such as 90, that the current device's kernels were compiled for. */
cudaError_t vh_cuda_code_version(int *version);

/* Launches the health check's kernel, which inverts the word. */
cudaError_t vh_cuda_probe(cudaStream_t stream, uint64_t *word);

/* Copies from pinned host memory. Both addresses are multiples of 16. */
void vh_cuda_pull(vh_call *call, void *to, const void *from, size_t bytes);

void vh_cuda_run(vh_call *call, vh_pass pass, const void *job, vh_launch launch);
void vh_cuda_list(vh_call *call, const vh_listing *job);
void vh_cuda_sort(vh_call *call, vh_ordered *entries, size_t count);

size_t vh_cuda_sorting_bytes(const vh_context *context, const vh_table *table, uint32_t count);
bool vh_cuda_activate_at_once(vh_call *call, const vh_activation *job);
void vh_cuda_claim(vh_call *call, const vh_activation *job);
void vh_cuda_rank(vh_call *call, const vh_activation *job);
void vh_cuda_finish(vh_call *call, const vh_activation *job);
void vh_cuda_reduce(vh_call *call, const vh_reducer *job);
void vh_cuda_find(vh_call *call, const vh_lookup *job);
void vh_cuda_find_neighbors(vh_call *call, const vh_lookup *job);

/* The sorted paths, for a job with `sorting` scratch. */
bool vh_cuda_may_claim_by_region(const vh_context *context, const vh_activation *job);
void vh_cuda_claim_by_region(vh_call *call, const vh_activation *job);
bool vh_cuda_find_sorted(vh_call *call, const vh_lookup *job); /* false if it would not pay */

void vh_cuda_cast(vh_call *call, const vh_casting *job);
void vh_cuda_mark(vh_call *call, const vh_fusion *job);
void vh_cuda_integrate(vh_call *call, const vh_fusion *job);

void vh_cuda_sweep(vh_call *call, const vh_sweeping *job, size_t most_tiles);

void vh_cuda_align(vh_call *call, const vh_alignment *job);

#ifdef __cplusplus
}
#endif
#endif
