/* Bringing an array into the form that the other calls take: packed, and of their type. */
#ifndef VOXHASH_CONVERT_H
#define VOXHASH_CONVERT_H

#include "core.h"

#ifdef __cplusplus
extern "C" {
#endif

#define VH_MAX_AXES 8

/** Channels take those up to VH_ELEMENT_FLOAT32, and for labels only the integers among them. */
typedef enum vh_element_type {
  VH_ELEMENT_UINT8 = 0,
  VH_ELEMENT_UINT16,
  VH_ELEMENT_INT32,
  VH_ELEMENT_INT64,
  VH_ELEMENT_FLOAT16,
  VH_ELEMENT_FLOAT32,
  VH_ELEMENT_FLOAT64,
  VH_ELEMENT_BFLOAT16,
  VH_ELEMENT_INT8,
  VH_ELEMENT_INT16,
  VH_ELEMENT_UINT32,
  VH_ELEMENT_UINT64,
  VH_ELEMENT_BOOL /**< a byte that is 0 or 1 */
} vh_element_type;

typedef struct vh_conversion {
  size_t struct_size;
  const void *from; /**< the element whose every index is 0 */
  vh_element_type from_type;
  int axes; /**< up to VH_MAX_AXES; with none there is one element */
  size_t lengths[VH_MAX_AXES];
  ptrdiff_t strides[VH_MAX_AXES]; /**< in elements, as in DLPack; they may be negative or zero */
  void *to;                       /**< out, with the last axis fastest; apart from `from` */
  vh_element_type to_type;        /**< floats never become integers */
  double tolerance;               /**< how far a float64 may move as it becomes a float32 */
  const char *name;               /**< of the array, for messages; default "from" */
} vh_conversion;

/** Packs an array and changes its type, in one pass: int64 keys, say, or points that are doubles
 *  or have a fourth column. If a value would change, the call gives VH_ERROR_INVALID_ARGUMENT and
 *  `to` means nothing. It waits to learn that, unless `to_type` holds every value of `from_type`.
 *  Then, with arrays on the device, it neither waits nor allocates, and can be captured. */
VH_API vh_status vh_context_convert(vh_context *context, const vh_conversion *conversion);

#ifdef __cplusplus
}
#endif
#endif
