/* Lets an edited file past the loader's checksum, to the checks behind it. */
#ifndef TESTS_CHECKSUM_H
#define TESTS_CHECKSUM_H

#include <stddef.h>
#include <stdint.h>

/* Makes the last four bytes the CRC-32 of all before them. */
static inline void repair_checksum(uint8_t *file, size_t bytes) {
  if (bytes < 4) return;
  uint32_t crc = UINT32_MAX;
  for (size_t i = 0; i < bytes - 4; i++) {
    crc ^= file[i];
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1) * 0xedb88320u;
  }
  for (size_t i = 0; i < 4; i++) file[bytes - 4 + i] = (uint8_t)(~crc >> 8 * i);
}

#endif
