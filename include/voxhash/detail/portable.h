/* All that differs between compilers, and between C and CUDA, for code that is compiled as both.
 * Nothing under detail/ is API; it is installed because the *_device.cuh headers need it. */
#ifndef VOXHASH_DETAIL_PORTABLE_H
#define VOXHASH_DETAIL_PORTABLE_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#include <string.h>

#if defined(__BYTE_ORDER__) && __BYTE_ORDER__ != __ORDER_LITTLE_ENDIAN__
#error "voxhash needs a little-endian machine"
#endif

#if defined(_MSC_VER) && !defined(__clang__)
#define VH_MSVC
#endif

/* Always inlined, so that constant arguments (a key's shape, above all) specialise the code. */
#ifdef __CUDACC__
#define VH_INLINE static __host__ __device__ __forceinline__
#define VH_CONSTANT static __device__ const
#elif defined(VH_MSVC)
#define VH_INLINE static __forceinline
#define VH_CONSTANT static const
#elif defined(VH_SANITIZED) /* instrumenting every copy would take minutes */
#define VH_INLINE static inline __attribute__((unused))
#define VH_CONSTANT static const
#else
#define VH_INLINE static inline __attribute__((always_inline, unused))
#define VH_CONSTANT static const
#endif

#ifdef __cplusplus
#define VH_ALIGNED(bytes) alignas(bytes)
#else
#define VH_ALIGNED(bytes) _Alignas(bytes)
#endif

#ifdef __CUDA_ARCH__
#define VH_EITHER(gpu, cpu) (gpu)
#define VH_UNROLL _Pragma("unroll")
#define VH_NO_UNROLL _Pragma("unroll 1")
#elif defined(__CUDACC__) || defined(VH_MSVC)
#define VH_EITHER(gpu, cpu) (cpu)
#define VH_UNROLL
#define VH_NO_UNROLL
#else
#define VH_EITHER(gpu, cpu) (cpu)
#define VH_UNROLL _Pragma("GCC unroll 8")
#define VH_NO_UNROLL
#endif

#define VH_MIN(a, b) ((a) < (b) ? (a) : (b))
#define VH_MAX(a, b) ((a) > (b) ? (a) : (b))
#define VH_DIV_UP(a, b) (((a) + (b)-1) / (b))

/* ---- A CPU's intrinsics, by compiler ---- */

#ifdef VH_MSVC
#include <intrin.h>

static inline uint32_t vh_msvc_bit_scan(uint32_t x, bool from_top) {
  unsigned long bit;
  from_top ? _BitScanReverse(&bit, x) : _BitScanForward(&bit, x);
  return bit;
}
#define VH_CPU_POPCOUNT(x) __popcnt(x)
#define VH_CPU_LOWEST_BIT(x) vh_msvc_bit_scan(x, false)
#define VH_CPU_LEADING_ZEROS(x) (31 - vh_msvc_bit_scan(x, true))

#define VH_INTERLOCKED(name, p, ...)                                                               \
  (sizeof *(p) == 8 ? (uint64_t)_Interlocked##name##64((volatile long long *)(p), __VA_ARGS__)     \
                    : (uint32_t)_Interlocked##name((volatile long *)(p), __VA_ARGS__))
#define VH_CPU_LOAD(p)                                                                             \
  (sizeof *(p) == 8 ? *(const volatile uint64_t *)(p) : *(const volatile uint32_t *)(p))
#define VH_CPU_STORE(p, x) (void)VH_INTERLOCKED(Exchange, p, x)
#define VH_CPU_ADD(p, x) VH_INTERLOCKED(ExchangeAdd, p, x)
#define VH_CPU_OR(p, x) VH_INTERLOCKED(Or, p, x)
#define VH_CPU_AND(p, x) VH_INTERLOCKED(And, p, x)
#define VH_CPU_EXCHANGE(p, x) VH_INTERLOCKED(Exchange, p, x)
#define VH_CPU_CAS(p, expected, x) VH_INTERLOCKED(CompareExchange, p, x, expected)
#else
#define VH_CPU_POPCOUNT(x) __builtin_popcount(x)
#define VH_CPU_LOWEST_BIT(x) __builtin_ctz(x)
#define VH_CPU_LEADING_ZEROS(x) __builtin_clz(x)

#define VH_CPU_LOAD(p) __atomic_load_n(p, __ATOMIC_RELAXED)
#define VH_CPU_STORE(p, x) __atomic_store_n(p, x, __ATOMIC_RELAXED)
#define VH_CPU_ADD(p, x) __atomic_fetch_add(p, x, __ATOMIC_RELAXED)
#define VH_CPU_OR(p, x) __atomic_fetch_or(p, x, __ATOMIC_RELAXED)
#define VH_CPU_AND(p, x) __atomic_fetch_and(p, x, __ATOMIC_RELAXED)
#define VH_CPU_EXCHANGE(p, x) __atomic_exchange_n(p, x, __ATOMIC_RELAXED)
#define VH_CPU_CAS(p, expected, x) __sync_val_compare_and_swap(p, expected, x)
#endif

/* ---- Bits ---- */

VH_INLINE uint32_t vh_popcount(uint32_t x) {
  return (uint32_t)VH_EITHER(__popc(x), VH_CPU_POPCOUNT(x));
}

/* x is not zero. */
VH_INLINE uint32_t vh_lowest_bit(uint32_t x) {
  return (uint32_t)VH_EITHER(__ffs((int)x) - 1, VH_CPU_LOWEST_BIT(x));
}
VH_INLINE uint32_t vh_highest_bit(uint32_t x) {
  return 31 - (uint32_t)VH_EITHER(__clz((int)x), VH_CPU_LEADING_ZEROS(x));
}

/* The mask of the bits below `bit`, which is at most 31. */
VH_INLINE uint32_t vh_below(uint32_t bit) { return (1u << bit) - 1; }

/* Maps a uniform word onto [0, range). */
VH_INLINE uint32_t vh_scale(uint32_t x, uint32_t range) {
  return VH_EITHER(__umulhi(x, range), (uint32_t)((uint64_t)x * range >> 32));
}

VH_INLINE uint32_t vh_bits_of_float(float x) {
  uint32_t bits;
  memcpy(&bits, &x, sizeof bits);
  return bits;
}
VH_INLINE float vh_float_of_bits(uint32_t bits) {
  float x;
  memcpy(&x, &bits, sizeof x);
  return x;
}

/* ---- Atomics. Only a CPU's compare-and-swap orders other memory. ---- */

#define VH_ULL(pointer) ((unsigned long long *)(pointer))

VH_INLINE uint32_t vh_atomic_load(const uint32_t *p) {
  return VH_EITHER(*(const volatile uint32_t *)p, VH_CPU_LOAD(p));
}
VH_INLINE uint64_t vh_atomic_load64(const uint64_t *p) {
  return VH_EITHER(*(const volatile uint64_t *)p, VH_CPU_LOAD(p));
}
VH_INLINE void vh_atomic_store(uint32_t *p, uint32_t x) {
  VH_EITHER((void)(*(volatile uint32_t *)p = x), VH_CPU_STORE(p, x));
}
VH_INLINE void vh_atomic_store64(uint64_t *p, uint64_t x) {
  VH_EITHER((void)(*(volatile uint64_t *)p = x), VH_CPU_STORE(p, x));
}

/* These return the value that was there. */
VH_INLINE uint32_t vh_atomic_add(uint32_t *p, uint32_t x) {
  return VH_EITHER(atomicAdd(p, x), VH_CPU_ADD(p, x));
}
VH_INLINE uint64_t vh_atomic_add64(uint64_t *p, uint64_t x) {
  return VH_EITHER(atomicAdd(VH_ULL(p), x), VH_CPU_ADD(p, x));
}
VH_INLINE uint32_t vh_atomic_or(uint32_t *p, uint32_t x) {
  return VH_EITHER(atomicOr(p, x), VH_CPU_OR(p, x));
}
VH_INLINE uint32_t vh_atomic_and(uint32_t *p, uint32_t x) {
  return VH_EITHER(atomicAnd(p, x), VH_CPU_AND(p, x));
}
VH_INLINE uint32_t vh_atomic_exchange(uint32_t *p, uint32_t x) {
  return VH_EITHER(atomicExch(p, x), VH_CPU_EXCHANGE(p, x));
}
VH_INLINE uint32_t vh_atomic_cas(uint32_t *p, uint32_t expected, uint32_t x) {
  return VH_EITHER(atomicCAS(p, expected, x), VH_CPU_CAS(p, expected, x));
}
VH_INLINE uint64_t vh_atomic_cas64(uint64_t *p, uint64_t expected, uint64_t x) {
  return VH_EITHER(atomicCAS(VH_ULL(p), expected, x), VH_CPU_CAS(p, expected, x));
}

/* Lowers *p to x. The read first spares most of the atomics when many threads share a word. */
VH_INLINE void vh_atomic_lower(uint32_t *p, uint32_t x) {
  for (uint32_t seen = vh_atomic_load(p); x < seen;)
    seen = VH_EITHER((atomicMin(p, x), x), vh_atomic_cas(p, seen, x));
}
VH_INLINE void vh_atomic_lower64(uint64_t *p, uint64_t x) {
  for (uint64_t seen = vh_atomic_load64(p); x < seen;)
    seen = VH_EITHER((atomicMin(VH_ULL(p), x), x), vh_atomic_cas64(p, seen, x));
}

/* The same for a word that few threads share, where a GPU is quicker without the read. */
VH_INLINE void vh_atomic_min(uint32_t *p, uint32_t x) {
  VH_EITHER((void)atomicMin(p, x), vh_atomic_lower(p, x));
}

/* Lowers the low half of *p, whose high half stays, and returns the low half that was there. */
VH_INLINE uint32_t vh_atomic_min_low(uint64_t *p, uint32_t x) {
#ifdef __CUDA_ARCH__
  return atomicMin((uint32_t *)p, x);
#else
  for (;;) {
    uint64_t seen = vh_atomic_load64(p);
    if ((uint32_t)seen <= x || vh_atomic_cas64(p, seen, seen >> 32 << 32 | x) == seen)
      return (uint32_t)seen;
  }
#endif
}

/* A hint that the address will soon be read. */
VH_INLINE void vh_prefetch(const void *p) {
#ifdef __CUDA_ARCH__
  asm volatile("prefetch.global.L2 [%0];" ::"l"(p));
#elif defined(VH_MSVC)
  (void)p;
#else
  __builtin_prefetch(p);
#endif
}

/* Reads two aligned words that other threads may be writing. Either may be stale, but not torn. */
VH_INLINE void vh_load_pair(const uint64_t *p, uint64_t *pair) {
#ifdef __CUDA_ARCH__
  ulonglong2 both = *(const ulonglong2 *)p;
  pair[0] = both.x, pair[1] = both.y;
#else
  pair[0] = vh_atomic_load64(p), pair[1] = vh_atomic_load64(p + 1);
#endif
}

/* These two write words that no other thread touches during the pass. */
VH_INLINE void vh_store_pair(uint64_t *p, const uint64_t *pair) {
  VH_EITHER((void)(*(ulonglong2 *)p = make_ulonglong2(pair[0], pair[1])),
            (void)memcpy(p, pair, 2 * sizeof *p));
}
VH_INLINE void vh_store_low(uint64_t *p, uint32_t x) {
  VH_EITHER((void)(*(uint32_t *)p = x), (void)memcpy(p, &x, sizeof x));
}

#endif
