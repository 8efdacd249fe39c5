/* The CRC-32 of zlib and PNG, in parts that threads can take side by side. It is written out here
 * because the library depends on nothing but libc.
 *
 * A running value starts as VH_CRC_START, and its complement is the checksum. After more bytes it
 * is vh_crc_shift(value, count) ^ vh_crc_of(bytes, count). */
#ifndef VH_HOST_CHECKSUM_H
#define VH_HOST_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

#define VH_CRC_START UINT32_MAX

/* What these bytes make of a running value of zero. */
uint32_t vh_crc_of(const void *bytes, size_t count);

/* What so many bytes of zero make of a running value. */
uint32_t vh_crc_shift(uint32_t value, uint64_t count);

#endif
