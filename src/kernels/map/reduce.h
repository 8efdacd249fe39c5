/* Count, sum, minimum, maximum and mean of per-point values, for each index.
 *
 * Float addition depends on its order, so floats are summed as integers. A first pass finds each
 * cell's count and largest magnitude. Those fix a scale at which the sum just fits in 64 bits. */
#ifndef VH_KERNELS_MAP_REDUCE_H
#define VH_KERNELS_MAP_REDUCE_H

#include "store.h"

#define VH_SIGN32 0x80000000u
#define VH_FLOAT_INFINITY 0x7f800000u
#define VH_FLOAT_NAN 0x7fc00000u

/* A cell is one channel of one row. Values are compared as "codes" that order like them. */
typedef struct vh_extremes {
  VH_ALIGNED(8) uint32_t lowest;
  uint32_t highest_inverted; /* so that both start as all ones and only fall */
} vh_extremes;

typedef struct vh_reducer {
  vh_reduction io;
  uint32_t *counts;
  vh_extremes *extremes;
  uint64_t *sums;
} vh_reducer;

VH_INLINE bool vh_reduction_sums(const vh_reduction *io) {
  return io->values && (io->sums || io->means);
}

VH_INLINE uint32_t vh_load_value(vh_value_type type, const void *values, size_t at) {
  return type == VH_VALUE_UINT8 ? ((const uint8_t *)values)[at] : ((const uint32_t *)values)[at];
}

VH_INLINE uint32_t vh_code_of_bits(vh_value_type type, uint32_t bits) {
  return type == VH_VALUE_FLOAT32 && bits & VH_SIGN32 ? ~bits : bits ^ VH_SIGN32;
}

VH_INLINE uint32_t vh_bits_of_code(vh_value_type type, uint32_t code) {
  return type == VH_VALUE_FLOAT32 && !(code & VH_SIGN32) ? ~code : code ^ VH_SIGN32;
}

/* The bits of the largest magnitude in a cell of floats. A NaN's are above infinity's. */
VH_INLINE uint32_t vh_largest_magnitude(vh_extremes cell) {
  uint32_t low = vh_bits_of_code(VH_VALUE_FLOAT32, cell.lowest) & ~VH_SIGN32;
  uint32_t high = vh_bits_of_code(VH_VALUE_FLOAT32, ~cell.highest_inverted) & ~VH_SIGN32;
  return VH_MAX(low, high);
}

/* The sum counts in units of 2^(result - 150), so that `count` such values stay below 2^62. */
VH_INLINE int vh_unit_exponent(vh_extremes cell, uint32_t count) {
  int headroom = count > 1 ? (int)vh_highest_bit(count - 1) + 1 : 0;
  return (int)VH_MAX(vh_largest_magnitude(cell) >> 23, 1u) + headroom - 38;
}

VH_INLINE uint64_t vh_fixed_point(uint32_t bits, int unit_exponent) {
  uint32_t exponent = bits >> 23 & 255;
  uint64_t mantissa = (bits & 0x7fffff) | (exponent ? 0x800000 : 0);
  uint32_t below_top = (uint32_t)(unit_exponent + 38) - VH_MAX(exponent, 1u);
  uint64_t magnitude = mantissa << 38 >> VH_MIN(below_top, 63u);
  return bits & VH_SIGN32 ? 0 - magnitude : magnitude;
}

/* What a value adds to its cell's sum. */
VH_INLINE uint64_t vh_term_of(vh_value_type type, uint32_t bits, int unit_exponent) {
  return type == VH_VALUE_FLOAT32 ? vh_fixed_point(bits, unit_exponent) : (uint64_t)(int32_t)bits;
}

typedef struct vh_cell_result {
  uint32_t min, max, float_sum, mean; /* as bits, since devices differ in the NaNs they make */
} vh_cell_result;

VH_INLINE vh_cell_result vh_cell_finish(vh_value_type type, vh_extremes cell, int64_t sum,
                                        uint32_t count) {
  vh_cell_result result = {vh_bits_of_code(type, cell.lowest),
                           vh_bits_of_code(type, ~cell.highest_inverted), 0, 0};
  double unit = 1;
  if (type == VH_VALUE_FLOAT32) {
    uint32_t largest = vh_largest_magnitude(cell);
    if (largest > VH_FLOAT_INFINITY) result.min = result.max = VH_FLOAT_NAN;
    if (largest >= VH_FLOAT_INFINITY) {
      bool up = result.max == VH_FLOAT_INFINITY,
           down = result.min == (VH_FLOAT_INFINITY | VH_SIGN32);
      result.float_sum = result.mean = up == down ? VH_FLOAT_NAN : up ? result.max : result.min;
      return result;
    }
    uint64_t unit_bits = (uint64_t)(vh_unit_exponent(cell, count) - 150 + 1023) << 52;
    memcpy(&unit, &unit_bits, sizeof unit);
    result.float_sum = vh_bits_of_float((float)((double)(float)sum * unit));
  }
  result.mean = vh_bits_of_float((float)((double)sum * unit / count));
  return result;
}

VH_INLINE void vh_store_value(vh_value_type type, void *values, size_t at, uint32_t bits) {
  if (values && type == VH_VALUE_UINT8) ((uint8_t *)values)[at] = (uint8_t)bits;
  if (values && type != VH_VALUE_UINT8) ((uint32_t *)values)[at] = bits;
}

/* One cell: writes its outputs. */
VH_INLINE uint64_t vh_pass_reduce_results(const vh_reducer *job, size_t cell) {
  const vh_reduction *io = &job->io;
  size_t row = cell / (size_t)io->channels;
  uint32_t count = job->counts[row];
  int64_t sum = (int64_t)job->sums[cell];
  vh_cell_result result = {0, 0, 0, 0};
  if (count && io->values) result = vh_cell_finish(io->type, job->extremes[cell], sum, count);
  if (io->counts && cell % (size_t)io->channels == 0) io->counts[row] = (int32_t)count;
  vh_store_value(io->type, io->mins, cell, result.min);
  vh_store_value(io->type, io->maxs, cell, result.max);
  vh_store_value(VH_VALUE_FLOAT32, io->means, cell, result.mean);
  if (io->type == VH_VALUE_FLOAT32)
    vh_store_value(io->type, io->sums, cell, result.float_sum);
  else if (io->sums)
    ((int64_t *)io->sums)[cell] = sum;
  return 0;
}

#endif
