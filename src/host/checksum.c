/* The CRC's polynomial divides x^300 + x^155 + x^117 + x^89 + 1, and so does each square of that.
 * So a byte can be dropped if it is added to four later ones, at distances that are any power of
 * two times those between the terms. That needs only exclusive or, which every processor has in
 * vectors.
 */
#include "checksum.h"

#include "platform.h"

#define POLYNOMIAL 0xedb88320u /* the lowest bit is the highest power */
#define REACH 300              /* the longest distance, in units */
#define RUN 144                /* under the shortest, so no byte of a run needs another */
#define WIDE 16                /* bytes in a unit, but for the last few */
#define RUNS 8                 /* that the window holds beside its history */

static uint32_t times_x(uint32_t value) { return value >> 1 ^ (POLYNOMIAL & (0 - (value & 1))); }

static uint32_t product(uint32_t a, uint32_t b) {
  uint32_t sum = 0;
  for (; a; a <<= 1, b = times_x(b)) sum ^= b & (0 - (a >> 31));
  return sum;
}

uint32_t vh_crc_shift(uint32_t value, uint64_t count) {
  for (uint32_t power = 1u << (31 - 8); count; count /= 2, power = product(power, power))
    if (count % 2) value = product(value, power);
  return value;
}

/* `dropped` is where these bytes go in a window, after all that was dropped before them. */
VH_INLINE void add_dropped(uint8_t *sums, const uint8_t *bytes, const uint8_t *dropped,
                           size_t count, size_t unit) {
  const uint8_t *a = dropped - 145 * unit, *b = dropped - 183 * unit;
  const uint8_t *c = dropped - 211 * unit, *d = dropped - REACH * unit;
#pragma omp simd
  for (size_t i = 0; i < count; i++) sums[i] = bytes[i] ^ a[i] ^ b[i] ^ c[i] ^ d[i];
}

/* Writes REACH units that have the same CRC as `count` bytes, which are more. */
VH_INLINE void fold(const uint8_t *bytes, size_t count, size_t unit, uint8_t *rest) {
  VH_ALIGNED(64) uint8_t window[(REACH + RUNS * RUN) * WIDE];
  const size_t history = REACH * unit, to_drop = count - history;
  size_t end = history;
  memset(window, 0, history);
  for (size_t at = 0, run; at < count; at += run, end += run) {
    if (end + RUN * unit > sizeof window) {
      memmove(window, window + end - history, history);
      end = history;
    }
    run = VH_MIN((at < to_drop ? to_drop : count) - at, RUN * unit);
    add_dropped(at < to_drop ? window + end : rest + (at - to_drop), bytes + at, window + end, run,
                unit);
    if (at >= to_drop) memset(window + end, 0, run);
  }
}

VH_INLINE uint64_t crc_of_body(const uint8_t *bytes, size_t begin, size_t end) {
  uint8_t wide[REACH * WIDE], narrow[REACH] = {0};
  size_t count = end - begin;
  bytes += begin;
  if (count > sizeof wide) fold(bytes, count, WIDE, wide), bytes = wide, count = sizeof wide;
  if (count > sizeof narrow) fold(bytes, count, 1, narrow), bytes = narrow, count = sizeof narrow;
  uint32_t value = 0;
  for (size_t i = 0; i < count; i++) {
    value ^= bytes[i];
    for (int bit = 0; bit < 8; bit++) value = times_x(value);
  }
  return value;
}
VH_VECTORISED(crc_of)

uint32_t vh_crc_of(const void *bytes, size_t count) { return (uint32_t)crc_of(bytes, 0, count); }
