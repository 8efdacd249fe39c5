// Claiming a large batch by region. A block copies one small part of the table to shared memory and
// claims there, which passes the limit on atomics in device memory. It pays if most keys are new.
#include <cuda_pipeline.h>

#include "finish.cuh"
#include "tiles.cuh"

namespace {

constexpr uint32_t REGION_SHIFT = 11, REGION_BUCKETS = 1 << REGION_SHIFT, REGION_THREADS = 512;

Tiles tiles_to_claim(const vh_context *context, void *scratch, const vh_table *table,
                     uint32_t count) {
  Tiles tiles = lay_out_tiles(scratch, table, count, LONG_TILE, REGION_SHIFT);
  if (fits_shared_memory(context, tiles)) return tiles;
  // Short tiles suit a device with less shared memory, while a region still gets entries from most.
  Tiles shorter = lay_out_tiles(scratch, table, count, SHORT_TILE, REGION_SHIFT);
  return shorter.parts <= SHORT_TILE ? shorter : tiles;
}

// A sample tells how many keys are left out, are present, or repeat a neighbour or each other.
template <class Form> __global__ __launch_bounds__(1024) void choose_path(const vh_activation job) {
  constexpr uint32_t THREADS = 1024, EACH = 4, SAMPLES = THREADS * EACH, SEEN = 2 * SAMPLES;
  __shared__ uint32_t seen[SEEN];
  for (uint32_t i = threadIdx.x; i < SEEN; i += THREADS) seen[i] = 0;
  await_earlier_kernels();
  const vh_source &source = job.source;
  const vh_form form = Form::of(source);
  const uint32_t end = vh_source_end(&source), stratum = source.count / SAMPLES;
  uint32_t hashes[EACH], position = 0;
  vh_key key, next;
  bool live = false;
#pragma unroll
  for (uint32_t k = 0; k < EACH; k++) { // one from each stratum, the last ones spread evenly
    uint32_t sample = k * THREADS + threadIdx.x;
    position = sample * 2477 % SAMPLES * stratum + vh_scale(vh_mix(sample), stratum);
    live = vh_source_fetch(&source, form, end, position, &key);
    hashes[k] = live ? vh_key_hash(form.shape, key, 1) : 0;
  }
  bool next_live = vh_source_fetch(&source, form, end, position + 1, &next);
  uint32_t living = __syncthreads_count(live);
  uint32_t old = __syncthreads_count(
      live && ((next_live && vh_key_equal(form.shape, key, next)) ||
               (job.map.state->size && vh_table_find(&job.map.table, form.shape, key) >= 0)));
  bool paired = false;
#pragma unroll
  for (uint32_t hash : hashes) paired |= hash && atomicExch(&seen[hash % SEEN], hash) == hash;
  // About (copies of a key - 1) * SAMPLES^2 / (2 * count).
  uint32_t pairs = __syncthreads_count(paired);
  if (threadIdx.x == 0)
    job.map.state->by_region =
        living > THREADS / 2 && old < living / 5 && pairs <= 2 + SAMPLES * SAMPLES / source.count;
}

// Marks the positions that take no part. The blocks share the tiles.
__device__ void lose_dead_entries(const vh_activation &job, const Tiles &tiles) {
  for (uint32_t tile = blockIdx.x; tile < tiles.count; tile += gridDim.x) {
    const uint32_t first = tile * tiles.size, count = min(tiles.size, job.source.count - first);
    uint32_t i = tiles.starts[size_t(tile) * (tiles.parts + 1) + tiles.parts] + threadIdx.x;
    for (; i < count; i += REGION_THREADS)
      vh_record_loss(&job, first + (uint32_t(tiles.entries[first + i]) & (tiles.size - 1)),
                     VH_NONE);
  }
}

// Each lane holds the short range of one tile's entries. The warp walks their concatenation, with
// four loads a lane in flight, and calls visit(entry, the first position of its tile).
template <class Visit>
__device__ void walk_ranges(const Tiles &tiles, uint32_t tile, uint2 range, Visit visit) {
  const uint32_t lane = lane_id(), stop = warp_prefix(range.y - range.x);
  const uint32_t total = __shfl_sync(ALL_LANES, stop, 31),
                 origin = tile * tiles.size + range.y - stop;
  for (uint32_t first = lane; first - lane < total; first += 128) {
    uint32_t at[4];
    uint64_t entries[4];
#pragma unroll
    for (uint32_t k = 0; k < 4; k++) {
      uint32_t j = first + 32 * k, owner = 0;
      if (j - lane >= total) break;
      for (uint32_t d = 16; d; d /= 2)
        owner += __shfl_sync(ALL_LANES, stop, owner + d - 1) <= j ? d : 0;
      at[k] = __shfl_sync(ALL_LANES, origin, owner) + j;
      if (j < total) entries[k] = __ldcg(tiles.entries + at[k]);
    }
#pragma unroll
    for (uint32_t k = 0; k < 4; k++) {
      if (first + 32 * k < total) visit(entries[k], at[k] & ~(tiles.size - 1));
      __syncwarp();
    }
  }
}

// A region that met no repeat bets that none does, and does its share of the finish. Claims are
// bound by instructions and the finish by memory, so together they take little longer.
template <class Form> __device__ void finish_early(const vh_activation &job) {
  constexpr uint32_t SHARE = 256, BLOCK_WARPS = REGION_THREADS / 32;
  const vh_outcome outcome = vh_open_batch(job.map.state);
  for (uint32_t first = (blockIdx.x * BLOCK_WARPS + threadIdx.x / 32) * SHARE;
       first < job.source.count; first += gridDim.x * BLOCK_WARPS * SHARE)
    finish_plainly<Form, SHARE>(job, outcome, first);
}

template <class Form>
__global__ RESIDENT(REGION_THREADS, Form::tuned ? 3 : 2) void build_regions(const vh_activation job,
                                                                            const Tiles tiles) {
  extern __shared__ __align__(16) uint64_t staged[];
  await_earlier_kernels();
  if (!job.map.state->by_region) return;
  vh_site site = vh_site_of(&job.map, job.source.count, blockIdx.x);
  uint4 *region = reinterpret_cast<uint4 *>(site.slots) + 2 * size_t(blockIdx.x) * REGION_BUCKETS;
  uint4 *copy = reinterpret_cast<uint4 *>(staged);
  site.slots = staged;
  site.buckets = min(REGION_BUCKETS, site.buckets - blockIdx.x * REGION_BUCKETS);
  site.is_region = true;
  const bool is_empty = !job.map.state->size && !job.map.state->tombstones;
  for (uint32_t i = threadIdx.x; i < 2 * site.buckets; i += REGION_THREADS) {
    if (is_empty)
      copy[i] = {VH_NONE, VH_NONE, VH_NONE, VH_NONE};
    else
      __pipeline_memcpy_async(copy + i, region + i, sizeof *copy);
  }
  __pipeline_commit();

  const uint32_t lane = lane_id(), share = VH_DIV_UP(tiles.count, REGION_THREADS / 32);
  const uint32_t begin = threadIdx.x / 32 * share, end = min(begin + share, tiles.count);
  auto range_in = [&](uint32_t tile) {
    const uint16_t *starts = tiles.starts + size_t(tile) * (tiles.parts + 1) + blockIdx.x;
    return tile < end ? uint2{starts[0], starts[1]} : uint2{};
  };
  uint2 next = range_in(begin + lane);
  bool has_lost = false;
  lose_dead_entries(job, tiles);
  __pipeline_wait_prior(0);
  __syncthreads();
  for (uint32_t tile = begin + lane; tile - lane < end; tile += 32) {
    const uint2 range = next;
    next = range_in(tile + 32);
    walk_ranges(tiles, tile, range, [&](uint64_t entry, uint32_t first) {
      uint32_t position = first + (uint32_t(entry) & vh_below(POSITION_BITS));
      vh_probe probe = {(uint32_t(entry) >> POSITION_BITS) % REGION_BUCKETS, vh_slot_tag(entry), 0};
      uint32_t value = vh_claim_position(&job, Form::of(job.source), site, probe, position).value;
      if (value == VH_NO_ROOM)
        job.holes[atomicAdd(&job.map.state->spilled, 1)] = position;
      else if (value != site.base + position)
        vh_record_loss(&job, position, value), has_lost = true;
    });
  }
  if (!__syncthreads_or(has_lost) && may_finish_early(job, vh_open_batch(job.map.state)))
    finish_early<Form>(job);
  for (uint32_t i = threadIdx.x; i < 2 * site.buckets; i += REGION_THREADS)
    __stcs(region + i, copy[i]);
}

template <class Form> void launch_regions(vh_call *call, Form, const vh_activation *job) {
  const Tiles tiles =
      tiles_to_claim(call->context, job->sorting, &job->map.table, job->source.count);
  launch(call, choose_path<Form>, {1, 1024}, *job);
  vh_cuda_sort_tiles(call, job->map.table, job->source, tiles, &job->map.state->by_region);
  launch(call, build_regions<Form>, {tiles.parts, REGION_THREADS, 32 * REGION_BUCKETS}, *job,
         tiles);
}

} // namespace

// It pays when the table is well beyond L2 and the batch is of its order.
size_t vh_cuda_bytes_to_claim(const vh_context *context, const vh_table *table, uint32_t count) {
  if (table->lines < 400000 || count / 3 < table->lines) return 0;
  const Tiles tiles = tiles_to_claim(context, nullptr, table, count);
  return fits_shared_memory(context, tiles) ? tiles.bytes() : 0;
}

// A batch much longer than the capacity either repeats its keys or does not fit.
bool vh_cuda_may_claim_by_region(const vh_context *context, const vh_activation *job) {
  const uint32_t count = job->source.count;
  return job->sorting && count / 2 < job->map.capacity &&
         vh_cuda_bytes_to_claim(context, &job->map.table, count);
}

void vh_cuda_claim_by_region(vh_call *call, const vh_activation *job) {
  VH_WITH_FORM(job->source.form, launch_regions, call, job);
}
