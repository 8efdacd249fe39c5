// Finding a large batch a part of the table at a time, so that each is probed while it stays in L2.
#include "tiles.cuh"

namespace {

Tiles tiles_to_find(void *scratch, const vh_table *table, uint32_t count) {
  return lay_out_tiles(scratch, table, count, SHORT_TILE,
                       table->lines < 1 << 22 ? 1 << 17 : 1 << 18);
}

template <class Form>
__global__ RESIDENT(SHORT_TILE / TILE_ITEMS, 2) void sort_to_find(const vh_lookup job,
                                                                  const Tiles tiles) {
  await_earlier_kernels();
  sort_tile<Form, SHORT_TILE>(job.table, job.source, tiles, [](uint32_t) {});
}

// Block (tile, part) replaces its entries' tags by their candidates, which keep the tag's
// VH_INEXACT. Blocks start in order, so the parts take turns in the cache.
__global__ void find_in_parts(const vh_table table, const Tiles tiles) {
  await_earlier_kernels();
  const uint16_t *range = tiles.starts + size_t(blockIdx.x) * (tiles.parts + 1) + blockIdx.y;
  uint64_t *entries = tiles.entries + size_t(blockIdx.x) * SHORT_TILE;
  for (uint32_t i = range[0] + threadIdx.x, end = range[1]; i < end; i += blockDim.x) {
    const uint64_t entry = __ldcs(entries + i);
    const uint32_t home = blockIdx.y * tiles.part_buckets + tiles.home_in(blockIdx.y, entry);
    vh_probe probe = {home, vh_slot_tag(entry), 0};
    const uint32_t candidate = vh_table_candidate(&table, &probe);
    __stcs(entries + i, vh_slot(candidate | (probe.tag & VH_INEXACT), uint32_t(entry)));
  }
}

// Puts the candidates back in the batch's order, where the keys that confirm them lie in sequence.
template <class Form>
__global__ RESIDENT(1024, Form::tuned ? 2 : 1) void unsort_tiles(const vh_lookup job,
                                                                 const Tiles tiles) {
  __shared__ uint32_t candidates[SHORT_TILE];
  await_earlier_kernels();
  const vh_form form = Form::of(job.source);
  const uint32_t first = blockIdx.x * SHORT_TILE, count = min(SHORT_TILE, job.source.count - first);
#pragma unroll 8
  for (uint32_t i = threadIdx.x; i < count; i += 1024) {
    uint64_t entry = __ldcs(tiles.entries + first + i);
    candidates[entry % SHORT_TILE] = vh_slot_tag(entry);
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < count; i += 1024) {
    int32_t index = int32_t(candidates[i]);
    if (index < -1) {
      const vh_key key = vh_source_key(&job.source, form, first + i);
      index &= ~VH_INEXACT;
      if (!vh_table_holds(&job.table, form.shape, index, key))
        index = vh_table_find(&job.table, form.shape, key);
    }
    job.indices[first + i] = index;
  }
}

template <class Form> void launch_find(vh_call *call, Form, const vh_lookup *job) {
  const Tiles tiles = tiles_to_find(job->sorting, &job->table, job->source.count);
  launch(call, sort_to_find<Form>, {tiles.count, SHORT_TILE / TILE_ITEMS, tiles.shared_bytes()},
         *job, tiles);
  launch(call, find_in_parts, {dim3(tiles.count, tiles.parts)}, job->table, tiles);
  launch(call, unsort_tiles<Form>, {tiles.count, 1024}, *job, tiles);
}

} // namespace

// Sorting pays when the table is well beyond L2 and the batch is of its order, so that most lines
// are visited. A tile must also hold a warp's worth of entries for each part.
size_t vh_cuda_bytes_to_find(const vh_context *context, const vh_table *table, uint32_t count) {
  if (table->lines < 400000 || count / 3 < table->lines) return 0;
  const Tiles tiles = tiles_to_find(nullptr, table, count);
  return fits_shared_memory(context, tiles) && tiles.parts <= SHORT_TILE / 32 ? tiles.bytes() : 0;
}

bool vh_cuda_find_sorted(vh_call *call, const vh_lookup *job) {
  if (!job->sorting || !vh_cuda_bytes_to_find(call->context, &job->table, job->source.count))
    return false;
  WITH_FORM_TYPE(job->source.form, launch_find, call, job);
  return true;
}
