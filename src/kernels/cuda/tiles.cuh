// A large batch, cut into tiles that are each sorted by part of the table, so that a table far
// larger than the L2 cache can be visited a part at a time.
#pragma once

#include "launch.cuh"

constexpr uint32_t LONG_TILE = 16384, SHORT_TILE = 8192, POSITION_BITS = 14;

// A part is 2^shift buckets, at most 2^18. Positions that take no part sort last, with tag VH_NONE.
struct Tiles {
  uint64_t *entries; // tag << 32 | the bucket's low bits << 14 | the position in the tile
  uint16_t *starts;  // [count][parts + 1]
  uint32_t size, count, parts, shift;

  size_t shared_bytes() const { return 8 * size + 4 * (parts + 1); }
  size_t bytes() const { return size_t(count) * (8 * size + 2 * (parts + 1)); }
};

inline Tiles lay_out_tiles(void *scratch, const vh_table *table, uint32_t count, uint32_t size,
                           uint32_t shift) {
  uint32_t tiles = VH_DIV_UP(count, size);
  uint64_t *entries = static_cast<uint64_t *>(scratch);
  return {entries,
          scratch ? reinterpret_cast<uint16_t *>(entries + size_t(tiles) * size) : nullptr,
          size,
          tiles,
          VH_DIV_UP(4 * table->lines, 1u << shift),
          shift};
}

inline bool fits_shared_memory(const vh_context *context, const Tiles &tiles) {
  return tiles.shared_bytes() + 1024 <= context->cuda.shared_bytes_per_block;
}

// `gate`, if given, must be nonzero on the device for it to run.
void vh_cuda_sort_tiles(vh_call *call, const vh_table &table, const vh_source &source,
                        const Tiles &tiles, const uint32_t *gate);

// The scratch for a batch of `count` keys, or 0 where sorting would not pay.
size_t vh_cuda_bytes_to_claim(const vh_context *context, const vh_table *table, uint32_t count);
size_t vh_cuda_bytes_to_find(const vh_context *context, const vh_table *table, uint32_t count);
