// Finding a large batch a part of the table at a time, so that each is probed while it stays in L2.
#include "tiles.cuh"

namespace {

constexpr uint32_t TILE = SHORT_TILE, PART_BITS = 16, MOST_PARTS = 1024;

// In place of a tile's `entries`. Memory bounds all three steps, so each reads only what it needs.
struct __align__(16) Lookups {
  uint32_t values[TILE];  // a tag, and then its candidate, which keeps the tag's VH_INEXACT
  uint16_t buckets[TILE]; // counted from the part's first
  uint16_t places[TILE];  // of each position in those two
};
static_assert(sizeof(Lookups) == TILE * sizeof *Tiles::entries);

Tiles tiles_to_find(void *scratch, const vh_table *table, uint32_t count) {
  return lay_out_tiles(scratch, table, count, TILE, 1 << PART_BITS);
}

__device__ Lookups &lookups_of(const Tiles &tiles, uint32_t tile) {
  return reinterpret_cast<Lookups *>(tiles.entries)[tile];
}

// ---- Sorting ----

constexpr uint32_t SORT_THREADS = TILE / TILE_ITEMS;

// The tag of a position that takes no part is VH_NONE, which is also its result.
template <class Form>
__global__ RESIDENT(SORT_THREADS, 2) void sort_to_find(const vh_lookup job, const Tiles tiles) {
  extern __shared__ __align__(16) uint64_t staged[];
  await_earlier_kernels();
  Lookups &sorted = *reinterpret_cast<Lookups *>(staged);
  place_tile<Form, TILE>(
      job.table, job.source, tiles, staged, [](uint32_t) {},
      [&](uint32_t at, uint32_t place, uint32_t tag, uint32_t bucket) {
        sorted.values[place] = tag, sorted.buckets[place] = uint16_t(bucket);
        sorted.places[at] = uint16_t(place);
      });
  uint64_t *to = tiles.entries + size_t(blockIdx.x) * TILE + 2 * threadIdx.x;
#pragma unroll
  for (uint32_t i = 0; i < TILE; i += 2 * SORT_THREADS)
    vh_store_pair(to + i, staged + 2 * threadIdx.x + i);
}

// ---- Probing ----

constexpr uint32_t PROBE_THREADS = 128, AT_ONCE = 4;

// Asks L2 for the whole line, since the part's other lookups will want the rest of it.
__device__ vh_bucket load_with_line(const uint64_t *slots, uint32_t number) {
#if __CUDA_ARCH__ >= 750
  vh_bucket bucket;
#pragma unroll
  for (int i = 0; i < 4; i += 2)
    asm volatile("ld.global.L2::128B.v2.u64 {%0, %1}, [%2];"
                 : "=l"(bucket.slots[i]), "=l"(bucket.slots[i + 1])
                 : "l"(slots + 4 * size_t(number) + i));
  return bucket;
#else
  return vh_bucket_load(slots, number);
#endif
}

__device__ uint32_t candidate_of(const vh_table &table, vh_probe probe) {
  const vh_bucket home = load_with_line(table.slots, probe.bucket);
  uint32_t value = vh_bucket_last(&home, probe.tag);
  if (value == VH_NONE && !vh_bucket_has_room(&home)) {
    vh_probe_next(&table, 4 * table.lines, &probe);
    value = vh_table_candidate(&table, &probe);
  }
  return value | (probe.tag & VH_INEXACT);
}

// 2^lane_bits threads take one tile's lookups in `Joined` parts. Blocks start in order, so the
// parts take turns in the cache.
template <uint32_t Joined>
__global__ RESIDENT(PROBE_THREADS, 16) void probe_parts(const vh_table table, const Tiles tiles,
                                                        const uint32_t lane_bits) {
  await_earlier_kernels();
  const uint32_t tile = (blockIdx.x * PROBE_THREADS + threadIdx.x) >> lane_bits;
  const uint32_t lanes = 1 << lane_bits, first_part = blockIdx.y * Joined;
  if (tile >= tiles.count) return;
  uint32_t starts[Joined + 1];
#pragma unroll
  for (uint32_t j = 0; j <= Joined; j++)
    starts[j] = tiles.starts[tile * (tiles.parts + 1) + min(first_part + j, tiles.parts)];
  Lookups &lookups = lookups_of(tiles, tile);
  const uint32_t end = starts[Joined];
  for (uint32_t i = starts[0] + (threadIdx.x & (lanes - 1)); i < end; i += AT_ONCE * lanes) {
    uint32_t values[AT_ONCE], homes[AT_ONCE];
#pragma unroll
    for (uint32_t k = 0, at = i; k < AT_ONCE; k++, at += lanes)
      if (at < end)
        values[k] = __ldcs(lookups.values + at), homes[k] = __ldcs(lookups.buckets + at);
#pragma unroll
    for (uint32_t k = 0, at = i; k < AT_ONCE; k++, at += lanes) {
      uint32_t part = first_part;
#pragma unroll
      for (uint32_t j = 1; j < Joined; j++) part += at >= starts[j];
      if (at < end) values[k] = candidate_of(table, {part << PART_BITS | homes[k], values[k], 0});
    }
#pragma unroll
    for (uint32_t k = 0, at = i; k < AT_ONCE; k++, at += lanes)
      if (at < end) __stcs(lookups.values + at, values[k]);
  }
}

// A thread should get a little under AT_ONCE lookups.
void launch_probes(vh_call *call, const vh_table &table, const Tiles &tiles) {
  const uint32_t joined = tiles.parts < 144 ? 2 : 4, lookups = TILE * joined / tiles.parts;
  const uint32_t lane_bits = lookups > 228 ? 7 : lookups > 114 ? 6 : 5;
  const dim3 blocks(VH_DIV_UP(tiles.count << lane_bits, PROBE_THREADS),
                    VH_DIV_UP(tiles.parts, joined));
  launch(call, joined == 2 ? probe_parts<2> : probe_parts<4>, {blocks, PROBE_THREADS}, table, tiles,
         lane_bits);
}

// ---- Putting back in order ----

constexpr uint32_t UNSORT_THREADS = 1024, FOURS = TILE / UNSORT_THREADS / 4;

// The usual tile is whole, and its candidates are exact. Returns false, in all threads, for others.
__device__ bool write_fours(int32_t *indices, const int32_t *candidates, const ushort4 *places) {
  int4 fours[FOURS];
  bool is_exact = true;
#pragma unroll
  for (uint32_t k = 0; k < FOURS; k++) {
    const ushort4 at = places[k];
    fours[k] = {candidates[at.x], candidates[at.y], candidates[at.z], candidates[at.w]};
    is_exact &= min(min(fours[k].x, fours[k].y), min(fours[k].z, fours[k].w)) >= -1;
  }
  if (!__syncthreads_and(is_exact)) return false;
#pragma unroll
  for (uint32_t k = 0; k < FOURS; k++)
    reinterpret_cast<int4 *>(indices)[k * UNSORT_THREADS + threadIdx.x] = fours[k];
  return true;
}

// Inexact candidates are confirmed here, where the batch's keys lie in sequence.
template <class Form>
__global__ RESIDENT(UNSORT_THREADS, Form::tuned ? 2 : 1) void unsort_tiles(const vh_lookup job,
                                                                           const Tiles tiles) {
  __shared__ __align__(16) int32_t candidates[TILE];
  await_earlier_kernels();
  const Lookups &lookups = lookups_of(tiles, blockIdx.x);
  ushort4 places[FOURS];
#pragma unroll
  for (uint32_t k = 0, i = threadIdx.x; k < FOURS; k++, i += UNSORT_THREADS) {
    reinterpret_cast<int4 *>(candidates)[i] =
        __ldcs(reinterpret_cast<const int4 *>(lookups.values) + i);
    places[k] = __ldcs(reinterpret_cast<const ushort4 *>(lookups.places) + i);
  }
  __syncthreads();
  const uint32_t first = blockIdx.x * TILE, count = min(TILE, job.source.count - first);
  int32_t *indices = job.indices + first;
  const bool is_aligned = reinterpret_cast<uintptr_t>(indices) % sizeof(int4) == 0;
  if (count == TILE && is_aligned && write_fours(indices, candidates, places)) return;

  const vh_form form = Form::of(job.source);
#pragma unroll 1
  for (uint32_t i = threadIdx.x; i < count; i += UNSORT_THREADS) {
    int32_t index = candidates[lookups.places[i]];
    if (index < -1) {
      const vh_key key = vh_source_key(&job.source, form, first + i);
      index &= ~VH_INEXACT;
      if (!vh_table_holds(&job.table, form.shape, index, key))
        index = vh_table_find(&job.table, form.shape, key);
    }
    indices[i] = index;
  }
}

template <class Form> void launch_find(vh_call *call, Form, const vh_lookup *job) {
  const Tiles tiles = tiles_to_find(job->sorting, &job->table, job->source.count);
  launch(call, sort_to_find<Form>, {tiles.count, SORT_THREADS, tiles.shared_bytes()}, *job, tiles);
  launch_probes(call, job->table, tiles);
  launch(call, unsort_tiles<Form>, {tiles.count, UNSORT_THREADS}, *job, tiles);
}

} // namespace

// Sorting pays when the table is well beyond L2 and the batch is of its order, so that most lines
// are visited. A tile must also hold a warp's worth of lookups for the parts that are joined.
size_t vh_cuda_bytes_to_find(const vh_context *context, const vh_table *table, uint32_t count) {
  if (table->lines < 400000 || count / 3 < table->lines) return 0;
  const Tiles tiles = tiles_to_find(nullptr, table, count);
  return fits_shared_memory(context, tiles) && tiles.parts <= MOST_PARTS ? tiles.bytes() : 0;
}

bool vh_cuda_find_sorted(vh_call *call, const vh_lookup *job) {
  if (!job->sorting || !vh_cuda_bytes_to_find(call->context, &job->table, job->source.count))
    return false;
  WITH_FORM_TYPE(job->source.form, launch_find, call, job);
  return true;
}
