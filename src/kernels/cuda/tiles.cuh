// A large batch, cut into tiles that are each sorted by part of the table, so that a table far
// larger than the L2 cache can be visited a part at a time.
#pragma once

#include "launch.cuh"

constexpr uint32_t LONG_TILE = 16384, SHORT_TILE = 8192, POSITION_BITS = 14, TILE_ITEMS = 16;

constexpr uint32_t PART_UNIT = 128; // buckets

// A part is from two units to 2^18 buckets long. Positions that take no part sort last, with tag
// VH_NONE.
struct Tiles {
  uint64_t *entries; // tag << 32 | the bucket's low bits << 14 | the position in the tile
  uint16_t *starts;  // [count][parts + 1]
  uint32_t size, count, parts, part_buckets;
  uint32_t inverse; // 2^32 over a part's units, rounded up

  size_t shared_bytes() const { return 8 * size + 4 * (parts + 1); }
  size_t bytes() const { return size_t(count) * (8 * size + 2 * (parts + 1)); }
  __device__ uint32_t part_of(uint32_t bucket) const {
    return __umulhi(bucket / PART_UNIT, inverse);
  }
  // Where a part's entries begin and end within a tile.
  __device__ uint2 range(uint32_t tile, uint32_t part) const {
    const uint16_t *own = starts + size_t(tile) * (parts + 1) + part;
    return {own[0], own[1]};
  }
  // An entry's home bucket, counted from its part's first.
  __device__ uint32_t home_in(uint32_t part, uint64_t entry) const {
    return (uint32_t(entry) - (part * part_buckets << POSITION_BITS)) >> POSITION_BITS;
  }
};

inline Tiles lay_out_tiles(void *scratch, const vh_table *table, uint32_t count, uint32_t size,
                           uint32_t part_buckets) {
  uint32_t tiles = VH_DIV_UP(count, size);
  uint64_t *entries = static_cast<uint64_t *>(scratch);
  return {entries,
          scratch ? reinterpret_cast<uint16_t *>(entries + size_t(tiles) * size) : nullptr,
          size,
          tiles,
          VH_DIV_UP(4 * table->lines, part_buckets),
          part_buckets,
          UINT32_MAX / (part_buckets / PART_UNIT) + 1};
}

inline bool fits_shared_memory(const vh_context *context, const Tiles &tiles) {
  return tiles.shared_bytes() + 1024 <= context->cuda.shared_bytes_per_block;
}

template <class Form> constexpr uint32_t KEYS_IN_FLIGHT = Form::tuned ? 8 : 2;

// A counting sort of each tile. Tiles stay apart, so it needs no global atomics and no part can
// overflow. A block of Tile / TILE_ITEMS threads calls it, and each warp calls after_loads(first)
// for 32 * KEYS_IN_FLIGHT positions whose keys have just been read. Each position of the tile goes
// to put(position, its place, tag, bucket), which may use the first 8 * Tile bytes of `staged`.
template <class Form, uint32_t Tile, class Hook, class Put>
__device__ void place_tile(const vh_table &table, const vh_source &source, const Tiles &tiles,
                           uint64_t *staged, Hook after_loads, Put put) {
  constexpr uint32_t ITEMS = TILE_ITEMS, THREADS = Tile / ITEMS, GROUP = KEYS_IN_FLIGHT<Form>;
  const vh_form form = Form::of(source);
  const uint32_t first = blockIdx.x * Tile, count = min(Tile, source.count - first);
  const uint32_t end = vh_source_end(&source);
  uint32_t *cursors = reinterpret_cast<uint32_t *>(staged + Tile);
  for (uint32_t part = threadIdx.x; part <= tiles.parts; part += THREADS) cursors[part] = 0;
  __syncthreads();

  // Each probe waits at its own position in shared memory, which leaves the registers to the keys.
#pragma unroll 1
  for (uint32_t group = threadIdx.x; group < Tile; group += GROUP * THREADS) {
    vh_key keys[GROUP];
    bool live[GROUP];
#pragma unroll
    for (uint32_t k = 0; k < GROUP; k++)
      live[k] = vh_source_fetch(&source, form, end, first + group + k * THREADS, &keys[k]);
#pragma unroll
    for (uint32_t k = 0; k < GROUP; k++) {
      vh_probe probe = vh_probe_start(&table, form.shape, keys[k]);
      if (!live[k]) probe = {tiles.parts * tiles.part_buckets, VH_NONE, 0};
      staged[group + k * THREADS] = vh_slot(probe.tag, probe.bucket);
      if (group + k * THREADS < count) atomicAdd(&cursors[tiles.part_of(probe.bucket)], 1);
    }
    after_loads(first + group - threadIdx.x + threadIdx.x / 32 * 32 * GROUP);
  }
  uint64_t probes[ITEMS];
#pragma unroll
  for (uint32_t k = 0; k < ITEMS; k++) probes[k] = staged[k * THREADS + threadIdx.x];
  scan_in_place<THREADS>(cursors, tiles.parts + 1);
  uint16_t *starts = tiles.starts + size_t(blockIdx.x) * (tiles.parts + 1);
  for (uint32_t part = threadIdx.x; part <= tiles.parts; part += THREADS)
    starts[part] = cursors[part];
  __syncthreads();
#pragma unroll
  for (uint32_t k = 0; k < ITEMS; k++)
    if (uint32_t at = k * THREADS + threadIdx.x; at < count)
      put(at, atomicAdd(&cursors[tiles.part_of(uint32_t(probes[k]))], 1), vh_slot_tag(probes[k]),
          uint32_t(probes[k]));
  __syncthreads();
}

// The same, and writes the tile's `entries`.
template <class Form, uint32_t Tile, class Hook>
__device__ void sort_tile(const vh_table &table, const vh_source &source, const Tiles &tiles,
                          Hook after_loads) {
  extern __shared__ __align__(16) uint64_t staged[];
  place_tile<Form, Tile>(table, source, tiles, staged, after_loads,
                         [](uint32_t at, uint32_t place, uint32_t tag, uint32_t bucket) {
                           staged[place] = vh_slot(tag, bucket << POSITION_BITS | at);
                         });
  const uint32_t first = blockIdx.x * Tile, count = min(Tile, source.count - first);
  for (uint32_t pair = threadIdx.x; 2 * pair < count; pair += Tile / TILE_ITEMS)
    vh_store_pair(tiles.entries + first + 2 * pair, staged + 2 * pair);
}

// The scratch for a batch of `count` keys, or 0 where sorting would not pay.
size_t vh_cuda_bytes_to_find(const vh_context *context, const vh_table *table, uint32_t count);
