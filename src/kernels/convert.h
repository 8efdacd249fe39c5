/* Packing a strided array and changing its type, with a check that no value changes. */
#ifndef VH_KERNELS_CONVERT_H
#define VH_KERNELS_CONVERT_H

#include <math.h>
#include <voxhash/convert.h>
#include <voxhash/detail/portable.h>

typedef struct vh_converting {
  vh_conversion arrays; /* on the device, and without the last axis */
  size_t columns;       /* the last axis */
  ptrdiff_t column_stride;
  size_t count;
  int64_t least; /* the range of an integer `to_type` */
  uint64_t most;
  uint64_t *answer; /* gets VH_VALUES_CHANGED if any does; NULL if none can */
} vh_converting;

/* A CPU's element is a run of values. On a GPU a warp shares one, so that its stores coalesce. */
enum { VH_CPU_RUN = 2048, VH_GPU_RUN = 256, VH_GPU_SHARERS = 32 };

enum { VH_VALUES_KEPT = 1, VH_VALUES_CHANGED };

VH_INLINE bool vh_is_real(vh_element_type type) {
  return type >= VH_ELEMENT_FLOAT16 && type <= VH_ELEMENT_BFLOAT16;
}

VH_INLINE size_t vh_element_bytes(vh_element_type type) {
  const uint8_t bytes[] = {1, 2, 4, 8, 2, 4, 8, 2, 1, 2, 4, 8, 1};
  return bytes[type];
}

VH_INLINE float vh_float_of_half(uint32_t half) {
  const uint32_t size = (half & 0x7fff) << 13;
  const uint32_t bits =
      size >= 31u << 23 ? size | 255u << 23 : vh_bits_of_float(vh_float_of_bits(size) * 0x1p112f);
  return vh_float_of_bits(bits | (half & 0x8000) << 16);
}

/* Right for the floats that a half can hold. */
VH_INLINE uint16_t vh_half_of_float(float x) {
  const uint32_t size = vh_bits_of_float(fabsf(x) * 0x1p-112f) >> 13;
  return (uint16_t)(isnan(x) ? 0x7e00
                             : VH_MIN(size, 0x7c00) | (vh_bits_of_float(x) >> 16 & 0x8000));
}

/* In two's complement. */
VH_INLINE uint64_t vh_load_whole(const void *from, vh_element_type type, ptrdiff_t at) {
  switch (type) {
  case VH_ELEMENT_INT8: return (uint64_t)(int64_t)((const int8_t *)from)[at];
  case VH_ELEMENT_INT16: return (uint64_t)(int64_t)((const int16_t *)from)[at];
  case VH_ELEMENT_INT32: return (uint64_t)(int64_t)((const int32_t *)from)[at];
  case VH_ELEMENT_UINT16: return ((const uint16_t *)from)[at];
  case VH_ELEMENT_UINT32: return ((const uint32_t *)from)[at];
  case VH_ELEMENT_INT64:
  case VH_ELEMENT_UINT64: return ((const uint64_t *)from)[at];
  default: return ((const uint8_t *)from)[at];
  }
}

VH_INLINE void vh_store_whole(void *to, vh_element_type type, size_t at, uint64_t whole) {
  switch (type) {
  case VH_ELEMENT_INT16:
  case VH_ELEMENT_UINT16: ((uint16_t *)to)[at] = (uint16_t)whole; break;
  case VH_ELEMENT_INT32:
  case VH_ELEMENT_UINT32: ((uint32_t *)to)[at] = (uint32_t)whole; break;
  case VH_ELEMENT_INT64:
  case VH_ELEMENT_UINT64: ((uint64_t *)to)[at] = whole; break;
  default: ((uint8_t *)to)[at] = (uint8_t)whole;
  }
}

VH_INLINE double vh_load_real(const void *from, vh_element_type type, ptrdiff_t at) {
  switch (type) {
  case VH_ELEMENT_FLOAT16: return vh_float_of_half(((const uint16_t *)from)[at]);
  case VH_ELEMENT_BFLOAT16: return vh_float_of_bits((uint32_t)((const uint16_t *)from)[at] << 16);
  case VH_ELEMENT_FLOAT32: return ((const float *)from)[at];
  default: return ((const double *)from)[at];
  }
}

/* Devices differ in what a cast leaves of a NaN's bits, so each becomes the same one. */
VH_INLINE void vh_store_real(void *to, vh_element_type type, size_t at, double real) {
  const float single = isnan(real) ? vh_float_of_bits(0x7fc00000) : (float)real;
  switch (type) {
  case VH_ELEMENT_FLOAT16: ((uint16_t *)to)[at] = vh_half_of_float(single); break;
  case VH_ELEMENT_BFLOAT16:
    ((uint16_t *)to)[at] = (uint16_t)(vh_bits_of_float(single) >> 16);
    break;
  case VH_ELEMENT_FLOAT32: ((float *)to)[at] = single; break;
  default:
    if (isnan(real))
      ((uint64_t *)to)[at] = (uint64_t)0x7ff8 << 48;
    else
      ((double *)to)[at] = real;
  }
}

/* Returns whether the value has changed. */
VH_INLINE bool vh_convert_value(const vh_converting *job, vh_element_type from_type,
                                vh_element_type to_type, ptrdiff_t from, size_t to) {
  const vh_conversion *arrays = &job->arrays;
  double real;
  bool changed = false;
  if (vh_is_real(from_type)) {
    real = vh_load_real(arrays->from, from_type, from);
  } else {
    const uint64_t whole = vh_load_whole(arrays->from, from_type, from);
    const bool is_huge = from_type == VH_ELEMENT_UINT64 && whole >> 63;
    if (!vh_is_real(to_type)) {
      vh_store_whole(arrays->to, to_type, to, whole);
      const int64_t most = (int64_t)VH_MIN(job->most, (uint64_t)INT64_MAX);
      return is_huge ? whole > job->most : ((int64_t)whole < job->least) | ((int64_t)whole > most);
    }
    const uint64_t size = whole >> 63 && !is_huge ? 0 - whole : whole;
    changed = size >> 53 > (size & (0 - size)) - 1; /* its bits span more than a double's */
    real = is_huge ? (double)whole : (double)(int64_t)whole;
  }
  vh_store_real(arrays->to, to_type, to, real);
  /* NaN and infinities give NaN, which passes. */
  return changed |
         (fabs(vh_load_real(arrays->to, to_type, (ptrdiff_t)to) - real) > arrays->tolerance);
}

VH_INLINE ptrdiff_t vh_row_start(const vh_conversion *arrays, size_t row) {
  ptrdiff_t start = 0;
  VH_UNROLL
  for (int axis = VH_MAX_AXES - 2; axis > 0; axis--) {
    if (axis >= arrays->axes) continue;
    start += (ptrdiff_t)(row % arrays->lengths[axis]) * arrays->strides[axis];
    row /= arrays->lengths[axis];
  }
  return start + (ptrdiff_t)row * arrays->strides[0];
}

VH_INLINE bool vh_convert_run(const vh_converting *job, vh_element_type from_type,
                              vh_element_type to_type, size_t element) {
  const uint32_t step = VH_EITHER(VH_GPU_SHARERS, 1), run = VH_EITHER(VH_GPU_RUN, VH_CPU_RUN);
  const vh_conversion *arrays = &job->arrays;
  const size_t first = element / step * run, end = VH_MIN(first + run, job->count);
  const size_t columns = job->columns;
  const ptrdiff_t stride = job->column_stride;
  const uint32_t skipped_rows = step / (uint32_t)VH_MIN(columns, step + 1);
  bool changed = false;
  size_t at = first + element % step, row = at < columns ? 0 : at / columns;
  while (at < end) {
    const size_t start = row * columns, last = VH_MIN(end, start + columns);
    ptrdiff_t from =
        (arrays->axes > 1 ? vh_row_start(arrays, row) : (ptrdiff_t)row * arrays->strides[0]) +
        (ptrdiff_t)(at - start) * stride;
    VH_NO_UNROLL
    for (; at < last; at += step, from += (ptrdiff_t)step * stride)
      changed |= vh_convert_value(job, from_type, to_type, from, at);
    row += VH_MAX(skipped_rows, 1);
    row += at >= (row + 1) * columns;
  }
  return changed;
}

/* The commonest pairs of types get loops of their own. */
VH_INLINE uint64_t vh_pass_convert(const vh_converting *job, size_t element) {
  const vh_element_type from = job->arrays.from_type, to = job->arrays.to_type;
  bool changed;
  if (from == VH_ELEMENT_INT64 && to == VH_ELEMENT_INT32)
    changed = vh_convert_run(job, VH_ELEMENT_INT64, VH_ELEMENT_INT32, element);
  else if (from == VH_ELEMENT_FLOAT64 && to == VH_ELEMENT_FLOAT32)
    changed = vh_convert_run(job, VH_ELEMENT_FLOAT64, VH_ELEMENT_FLOAT32, element);
  else if (from == VH_ELEMENT_UINT32 && to == VH_ELEMENT_UINT32)
    changed = vh_convert_run(job, VH_ELEMENT_UINT32, VH_ELEMENT_UINT32, element);
  else if (from == VH_ELEMENT_UINT8 && to == VH_ELEMENT_UINT8)
    changed = vh_convert_run(job, VH_ELEMENT_UINT8, VH_ELEMENT_UINT8, element);
  else
    changed = vh_convert_run(job, from, to, element);
  if (changed && job->answer) vh_atomic_store64(job->answer, VH_VALUES_CHANGED);
  return 0;
}

#endif
