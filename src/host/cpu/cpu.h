/* The CPU back end's parts. Its work is done when a call returns, so it never has to wait. */
#ifndef VH_HOST_CPU_H
#define VH_HOST_CPU_H

#include "host/call.h"

typedef uint64_t vh_range_function(const void *job, size_t begin, size_t end);

/* Cuts [0, count) at the multiples of `grain`, shares the ranges among the context's threads, and
 * sums what they return. */
uint64_t vh_cpu_for(const vh_call *call, vh_range_function *function, const void *job, size_t count,
                    size_t grain);

void vh_cpu_run(vh_call *call, vh_pass pass, const void *job, vh_launch launch);
void vh_cpu_list(vh_call *call, const vh_listing *job);

/* Lists the bits of words [begin, end), from `rank` on, and stops at the job's limit. */
void vh_cpu_list_words(const vh_listing *job, size_t begin, size_t end, uint32_t rank);

void vh_cpu_claim(vh_call *call, const vh_activation *job);
void vh_cpu_rank(vh_call *call, const vh_activation *job);
void vh_cpu_finish(vh_call *call, const vh_activation *job);
void vh_cpu_find(vh_call *call, const vh_lookup *job);
void vh_cpu_reduce(vh_call *call, const vh_reducer *job);

void vh_cpu_mark(vh_call *call, const vh_fusion *job);
void vh_cpu_integrate(vh_call *call, const vh_fusion *job);
void vh_cpu_cast(vh_call *call, const vh_casting *job);

void vh_cpu_sweep(vh_call *call, const vh_sweeping *job, size_t most_tiles);

void vh_cpu_align(vh_call *call, const vh_alignment *job);

#endif
