/* Lanes: the threads that share one item of a plain pass. They are a warp on a GPU, and a single
 * thread on a CPU. Launch the pass with `items << lane_bits` elements.
 *
 * All lanes of an item must reach the calls that join them. */
#ifndef VH_KERNELS_LANES_H
#define VH_KERNELS_LANES_H

#include <voxhash/detail/portable.h>

#define VH_LANES VH_EITHER(32u, 1u)

VH_INLINE size_t vh_item_of(size_t thread) { return thread / VH_LANES; }
VH_INLINE uint32_t vh_lane_of(size_t thread) { return (uint32_t)(thread % VH_LANES); }

/* A lane's share of [0, count). With a constant count, the number of rounds is one too. */
/* NOLINTBEGIN(bugprone-macro-parentheses): declares `i` */
#define VH_FOR_SHARE(i, lane, count)                                                               \
  for (uint32_t i##_round = 0, i = (lane); i##_round < VH_DIV_UP(count, VH_LANES);                 \
       i##_round++, i += VH_LANES)                                                                 \
    if (i < (count))
/* NOLINTEND(bugprone-macro-parentheses) */

/* A loop over `count` elements that are a lane's own, which a GPU keeps in registers and a CPU
 * takes as vectors. */
#ifdef __CUDA_ARCH__
#define VH_OWN_LOOP _Pragma("unroll")
#elif defined(__CUDACC__) || defined(VH_MSVC)
#define VH_OWN_LOOP
#else
#define VH_OWN_LOOP _Pragma("omp simd")
#endif

/* NOLINTBEGIN(bugprone-macro-parentheses): these declare `k` and `n` */
#define VH_FOR_OWN(k, count) VH_OWN_LOOP for (uint32_t k = 0; k < (count); k++)

/* One of `workers` items' share of [0, count), for a count that only the device knows. */
#define VH_FOR_WORK(n, thread, workers, count)                                                     \
  for (size_t n = vh_item_of(thread), n##_end = (count); n < n##_end; n += (workers))
/* NOLINTEND(bugprone-macro-parentheses) */

/* Declares `name`, a pointer to memory that the lanes share. A plain pass has 8 warps a block. */
#ifdef __CUDA_ARCH__
#define VH_LANES_SHARE(type, name)                                                                 \
  __shared__ type name##_of_warps[8];                                                              \
  type *const name = &name##_of_warps[threadIdx.x / 32]
#else
#define VH_LANES_SHARE(type, name) type name[1]
#endif

/* What each lane wrote before this, all can read after it. */
VH_INLINE void vh_lanes_join(void) { VH_EITHER(__syncwarp(), (void)0); }

VH_INLINE bool vh_lanes_any(bool mine) { return VH_EITHER(__any_sync(~0u, mine) != 0, mine); }

/* A bit for each lane that says yes. */
VH_INLINE uint32_t vh_lanes_vote(bool mine) { return VH_EITHER(__ballot_sync(~0u, mine), mine); }

/* A word of 32 flags, each 0 or 1, of which every lane has 32 / VH_LANES. */
VH_INLINE uint32_t vh_lanes_pack(const uint8_t *flags) {
#ifdef __CUDA_ARCH__
  return __ballot_sync(~0u, *flags);
#else
  uint64_t eights[4];
  uint32_t word = 0;
  memcpy(eights, flags, sizeof eights);
  for (int i = 0; i < 4; i++) word |= (uint32_t)(eights[i] * 0x0102040810204080ull >> 56) << 8 * i;
  return word;
#endif
}

VH_INLINE uint64_t vh_lanes_sum(uint64_t mine) {
#ifdef __CUDA_ARCH__
  VH_UNROLL
  for (int step = 16; step; step /= 2) mine += __shfl_xor_sync(~0u, mine, step);
#endif
  return mine;
}

VH_INLINE uint32_t vh_lanes_max(uint32_t mine) {
#if defined(__CUDA_ARCH__) && __CUDA_ARCH__ >= 800
  mine = __reduce_max_sync(~0u, mine);
#elif defined(__CUDA_ARCH__)
  VH_UNROLL
  for (int step = 16; step; step /= 2) mine = max(mine, __shfl_xor_sync(~0u, mine, step));
#endif
  return mine;
}

/* Returns *sum plus the counts of the lanes before this one, and adds all the counts to *sum. */
VH_INLINE uint32_t vh_lanes_prefix(uint32_t count, uint32_t *sum) {
  uint32_t through = *sum + count;
#ifdef __CUDA_ARCH__
  through = count;
  VH_UNROLL
  for (uint32_t step = 1; step < 32; step *= 2) {
    const uint32_t left = __shfl_up_sync(~0u, through, step);
    if (threadIdx.x % 32 >= step) through += left;
  }
  through += *sum;
#endif
  *sum = VH_EITHER(__shfl_sync(~0u, through, 31), through);
  return through - count;
}

/* The threads of a CUDA block of a plain pass. */
#define VH_CROWD 256

/* Gives each element that `wants` one a place in a list. On a GPU a crowd makes one addition, since
 * a word takes only one every 2 ns; all elements must call it, and be a multiple of VH_CROWD. */
VH_INLINE uint32_t vh_crowd_take_place(uint32_t *length, bool wants) {
#ifdef __CUDA_ARCH__
  __shared__ uint32_t next;
  const uint32_t wanted = (uint32_t)__syncthreads_count(wants);
  if (threadIdx.x == 0) next = atomicAdd(length, wanted);
  __syncthreads();
  return wants ? atomicAdd(&next, 1) : 0;
#else
  return wants ? vh_atomic_add(length, 1) : 0;
#endif
}

#endif
