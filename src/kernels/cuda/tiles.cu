// Sorting the tiles of a batch.
#include "tiles.cuh"

namespace {

constexpr uint32_t ITEMS = 16;

// A counting sort of each tile. Tiles stay apart, so it needs no global atomics and no part can
// overflow.
template <class Form, uint32_t Tile>
__global__ RESIDENT(Tile / ITEMS,
                    LONG_TILE / Tile) void sort_tiles(const vh_table table, const vh_source source,
                                                      const Tiles tiles, const uint32_t *gate) {
  constexpr uint32_t THREADS = Tile / ITEMS, GROUP = Form::tuned ? 8 : 1;
  extern __shared__ __align__(16) uint64_t staged[];
  await_earlier_kernels();
  if (gate && !*gate) return;
  const vh_form form = Form::of(source);
  const uint32_t first = blockIdx.x * Tile, count = min(Tile, source.count - first);
  const uint32_t end = vh_source_end(&source);
  uint32_t *cursors = reinterpret_cast<uint32_t *>(staged + Tile);
  for (uint32_t part = threadIdx.x; part <= tiles.parts; part += THREADS) cursors[part] = 0;
  __syncthreads();

  uint32_t buckets[ITEMS], tags[ITEMS];
#pragma unroll
  for (uint32_t group = 0; group < ITEMS; group += GROUP) {
    vh_key keys[GROUP];
    bool live[GROUP];
#pragma unroll
    for (uint32_t k = 0; k < GROUP; k++)
      live[k] = vh_source_fetch(&source, form, end, first + (group + k) * THREADS + threadIdx.x,
                                &keys[k]);
#pragma unroll
    for (uint32_t k = 0; k < GROUP; k++) {
      vh_probe probe = vh_probe_start(&table, form.shape, keys[k]);
      buckets[group + k] = live[k] ? probe.bucket : tiles.parts << tiles.shift;
      tags[group + k] = live[k] ? probe.tag : VH_NONE;
      if ((group + k) * THREADS + threadIdx.x < count)
        atomicAdd(&cursors[buckets[group + k] >> tiles.shift], 1);
    }
  }
  scan_in_place<THREADS>(cursors, tiles.parts + 1);
  uint16_t *starts = tiles.starts + size_t(blockIdx.x) * (tiles.parts + 1);
  for (uint32_t part = threadIdx.x; part <= tiles.parts; part += THREADS)
    starts[part] = cursors[part];
  __syncthreads();
#pragma unroll
  for (uint32_t k = 0; k < ITEMS; k++)
    if (uint32_t at = k * THREADS + threadIdx.x; at < count)
      staged[atomicAdd(&cursors[buckets[k] >> tiles.shift], 1)] =
          vh_slot(tags[k], buckets[k] << POSITION_BITS | at);
  __syncthreads();
  for (uint32_t pair = threadIdx.x; 2 * pair < count; pair += THREADS)
    vh_store_pair(tiles.entries + first + 2 * pair, staged + 2 * pair);
}

template <class Form>
void launch_sort(vh_call *call, Form, const vh_table &table, const vh_source &source,
                 const Tiles &tiles, const uint32_t *gate) {
  launch(call, tiles.size == LONG_TILE ? sort_tiles<Form, LONG_TILE> : sort_tiles<Form, SHORT_TILE>,
         {tiles.count, tiles.size / ITEMS, tiles.shared_bytes()}, table, source, tiles, gate);
}

} // namespace

void vh_cuda_sort_tiles(vh_call *call, const vh_table &table, const vh_source &source,
                        const Tiles &tiles, const uint32_t *gate) {
  VH_WITH_FORM(source.form, launch_sort, call, table, source, tiles, gate);
}

size_t vh_cuda_sorting_bytes(const vh_context *context, const vh_table *table, uint32_t count) {
  return VH_MAX(vh_cuda_bytes_to_claim(context, table, count),
                vh_cuda_bytes_to_find(context, table, count));
}
