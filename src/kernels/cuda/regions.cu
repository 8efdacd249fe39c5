// Claiming a large batch by region. A block copies one small part of the table to shared memory and
// claims there, which passes the limit on atomics in device memory. It pays if most keys are new.
#include <cuda_pipeline.h>

#include "finish.cuh"
#include "tiles.cuh"

namespace {

constexpr uint32_t THREADS = 1024, SAMPLE_BITS = 18;

// Whether the keys can be stored before it is known that all are new: they would overwrite nothing.
__device__ bool may_finish_early(const vh_activation &job) {
  const vh_outcome opened = vh_open_batch(job.map.state);
  return opened.base == opened.size_before && job.source.count <= job.map.capacity - opened.base &&
         !job.source.mask && !job.source.live_count;
}

// A sample tells how many keys are left out, are present, or repeat a neighbour or each other. The
// ranks are not in use yet, so its hashes meet there.
template <class Form> __global__ void choose_path(const vh_activation job) {
  await_earlier_kernels();
  const vh_source &source = job.source;
  const vh_form form = Form::of(source);
  const uint32_t samples = gridDim.x * BLOCK, stratum = source.count / samples;
  const uint32_t position = thread_id() * stratum + vh_scale(vh_mix(thread_id()), stratum);
  const uint32_t end = vh_source_end(&source), seats = min(4 * samples, source.count / 16);
  vh_key key, next;
  const bool live = vh_source_fetch(&source, form, end, position, &key);
  const bool next_live = vh_source_fetch(&source, form, end, position + 1, &next);
  const uint64_t both = vh_key_hash(form.shape, key);
  const uint32_t hash = uint32_t(both >> 32);
  uint32_t *seat = &job.ranks->won + vh_scale(uint32_t(both), seats);
  const bool paired = live && atomicExch(seat, hash) == hash;
  const bool is_old =
      live && ((next_live && vh_key_equal(form.shape, key, next)) ||
               (job.map.state->size && vh_table_find(&job.map.table, form.shape, key) >= 0));
  uint64_t sums = block_sum(uint64_t(live) | uint64_t(is_old) << SAMPLE_BITS |
                            uint64_t(paired) << 2 * SAMPLE_BITS);
  if (threadIdx.x) return;
  sums += 1ull << 3 * SAMPLE_BITS;
  sums += vh_atomic_add64(&job.map.state->sampled, sums);
  if (sums >> 3 * SAMPLE_BITS < gridDim.x) return;
  const uint32_t living = uint32_t(sums) & vh_below(SAMPLE_BITS),
                 old = uint32_t(sums >> SAMPLE_BITS) & vh_below(SAMPLE_BITS),
                 pairs = uint32_t(sums >> 2 * SAMPLE_BITS) & vh_below(SAMPLE_BITS);
  // The pairs are about (copies of a key - 1) * living^2 / (2 * count).
  const bool mostly_new = living > samples / 2 && old < living / 5 &&
                          2ull * pairs * source.count <= uint64_t(living) * living;
  const bool all_new = living == samples && !old && !pairs && may_finish_early(job);
  job.map.state->path = all_new ? VH_BY_REGION_ALL_NEW : mostly_new ? VH_BY_REGION : VH_IN_PLACE;
  job.map.state->sampled = 0;
}

// Enough that one repeat in twenty keys shows as a few pairs.
uint32_t sampling_blocks(uint32_t count) {
  return VH_MIN(uint32_t(8 * sqrtf(float(count))), 1u << (SAMPLE_BITS - 1)) / BLOCK;
}

// Where the sample met no repeat, this bets that there is none, and does the finish while the keys
// are in the cache.
template <class Form, uint32_t Tile>
__global__ RESIDENT(Tile / TILE_ITEMS, LONG_TILE / Tile) void sort_to_claim(const vh_activation job,
                                                                            const Tiles tiles) {
  await_earlier_kernels();
  const uint32_t path = job.map.state->path;
  if (path == VH_IN_PLACE) return;
  const vh_outcome opened = vh_open_batch(job.map.state);
  sort_tile<Form, Tile>(job.map.table, job.source, tiles, [&](uint32_t first) {
    if (path == VH_BY_REGION_ALL_NEW && first < job.source.count)
      finish_plainly<Form, 32 * KEYS_IN_FLIGHT<Form>>(job, opened, first);
  });
}

// Marks the positions that take no part. The blocks share the tiles.
__device__ void lose_dead_entries(const vh_activation &job, const Tiles &tiles) {
  for (uint32_t tile = blockIdx.x; tile < tiles.count; tile += gridDim.x) {
    const uint32_t first = tile * tiles.size, count = min(tiles.size, job.source.count - first);
    uint32_t i = tiles.starts[size_t(tile) * (tiles.parts + 1) + tiles.parts] + threadIdx.x;
    for (; i < count; i += THREADS)
      vh_record_loss(&job, first + (uint32_t(tiles.entries[first + i]) & (tiles.size - 1)),
                     VH_NONE);
  }
}

// Calls visit(tag, home bucket, position) for each of the region's entries. Every tile has a few,
// which 2^group_bits threads share.
template <uint32_t InFlight, class Visit>
__device__ void walk_entries(const Tiles &tiles, uint32_t group_bits, Visit visit) {
  const uint32_t group = 1 << group_bits, step = THREADS >> group_bits;
  auto range_in = [&](uint32_t tile) {
    return tile < tiles.count ? tiles.range(tile, blockIdx.x) : uint2{};
  };
  uint2 next = range_in(threadIdx.x >> group_bits);
#pragma unroll 1
  for (uint32_t tile = threadIdx.x >> group_bits; __any_sync(ALL_LANES, tile < tiles.count);
       tile += step) {
    const uint32_t first = tile * tiles.size, end = first + next.y;
    uint32_t at = first + next.x + (threadIdx.x & (group - 1));
    next = range_in(tile + step);
#pragma unroll 1
    for (; at < end; at += InFlight * group) {
      uint64_t entries[InFlight];
#pragma unroll
      for (uint32_t k = 0; k < InFlight; k++)
        if (at + k * group < end) entries[k] = tiles.entries[at + k * group];
#pragma unroll
      for (uint32_t k = 0; k < InFlight; k++)
        if (at + k * group < end)
          visit(vh_slot_tag(entries[k]), tiles.home_in(blockIdx.x, entries[k]),
                first + (uint32_t(entries[k]) & vh_below(POSITION_BITS)));
    }
  }
}

// Blocks run in waves that all read and then all write, so a block fetches for the next wave while
// most of its threads idle. With more tiles than threads, that costs more requests than it saves.
__device__ void prefetch_entries(const Tiles &tiles, uint32_t part) {
  const uint32_t tile = THREADS - 1 - threadIdx.x;
  if (part >= tiles.parts || tile >= tiles.count || tiles.count > THREADS) return;
  const uint2 range = tiles.range(tile, part);
  for (uint32_t i = range.x; i < range.y; i += 8)
    vh_prefetch(tiles.entries + tile * tiles.size + i);
}

// A region in shared memory. Probing is slow there too, as a warp waits for its longest probe. So
// entries are first dealt into their home buckets unseen, and only those that find theirs full, or
// turn out to share a tag there, are listed to claim in earnest.
struct Region {
  static constexpr uint32_t LISTED_EACH_UNIT = 40;
  static constexpr uint32_t UNIT_BYTES = (32 + 2) * PART_UNIT + (8 + 2) * LISTED_EACH_UNIT;
  uint32_t most_listed, &listed_count;
  uint64_t *slots, *listed; // listed: a tag over a position
  uint16_t *dealt, *listed_homes;

  __device__ Region(uint64_t *shared, uint32_t buckets, uint32_t &count)
      : most_listed(buckets / PART_UNIT * LISTED_EACH_UNIT), listed_count(count), slots(shared),
        listed(slots + 4 * buckets), dealt(reinterpret_cast<uint16_t *>(listed + most_listed)),
        listed_homes(dealt + buckets) {}

  // `from` is NULL if the table is empty.
  __device__ void load(const uint4 *from, uint32_t buckets) {
    uint4 *copy = reinterpret_cast<uint4 *>(slots);
    if (from) {
      for (uint32_t i = threadIdx.x; i < 2 * buckets; i += THREADS)
        __pipeline_memcpy_async(copy + i, from + i, sizeof *copy);
      __pipeline_commit();
      __pipeline_wait_prior(0);
      __syncthreads();
      for (uint32_t i = threadIdx.x; i < buckets; i += THREADS) {
        const vh_bucket bucket = vh_bucket_load(slots, i);
        dealt[i] = 32 - __clz(int(vh_bucket_match(&bucket, VH_NONE) ^ 15));
      }
    } else {
      for (uint32_t i = threadIdx.x; i < 2 * buckets; i += THREADS)
        copy[i] = {VH_NONE, VH_NONE, VH_NONE, VH_NONE};
      for (uint32_t i = threadIdx.x; i < buckets / 2; i += THREADS)
        reinterpret_cast<uint32_t *>(dealt)[i] = 0;
    }
    if (threadIdx.x == 0) listed_count = 0;
    __syncthreads();
  }

  __device__ void list(uint32_t tag, uint32_t home, uint32_t position) {
    if (const uint32_t at = atomicInc(&listed_count, UINT32_MAX); at < most_listed)
      listed[at] = vh_slot(tag, position), listed_homes[at] = home;
  }

  // A key that is present lies in its home bucket if that has room, since its probe would end
  // there. A count wraps only after the list has overflowed, and then the copy is dropped.
  __device__ void deal(uint32_t base, uint32_t tag, uint32_t home, uint32_t position) {
    uint32_t *pair = reinterpret_cast<uint32_t *>(dealt) + home / 2;
    const uint32_t shift = home % 2 * 16, k = uint16_t(atomicAdd(pair, 1 << shift) >> shift);
    if (k < 4)
      slots[4 * home + k] = vh_slot(tag, base + position);
    else
      list(tag, home, position);
  }

  // Takes back what was dealt behind an equal tag.
  __device__ void recall_twins(uint32_t base, uint32_t buckets) {
    for (uint32_t i = threadIdx.x; i < buckets; i += THREADS) {
      const vh_bucket bucket = vh_bucket_load(slots, i);
      uint32_t twins = 0;
#pragma unroll
      for (uint32_t k = 1; k < 4; k++) {
        bool is_twin = false;
#pragma unroll
        for (uint32_t j = 0; j < k; j++)
          is_twin |= vh_slot_tag(bucket.slots[j]) == vh_slot_tag(bucket.slots[k]);
        twins |= uint32_t(is_twin & vh_is_provisional(bucket.slots[k], base)) << k;
      }
      for (; twins; twins &= twins - 1) {
        uint64_t &slot = slots[4 * i + vh_lowest_bit(twins)];
        list(vh_slot_tag(slot), i, uint32_t(slot) - base);
        slot = VH_EMPTY_SLOT;
      }
    }
  }
};

template <class Form>
__global__ RESIDENT(THREADS, 1) void build_regions(const vh_activation job, const Tiles tiles,
                                                   const uint32_t group_bits, const uint32_t wave) {
  extern __shared__ __align__(16) uint64_t staged[];
  __shared__ uint32_t listed_count;
  await_earlier_kernels();
  if (job.map.state->path == VH_IN_PLACE) return;
  const uint32_t first_bucket = blockIdx.x * tiles.part_buckets;
  const bool is_empty = !job.map.state->size && !job.map.state->tombstones;
  Region region(staged, tiles.part_buckets, listed_count);
  vh_site site = vh_site_of(&job.map, job.source.count, blockIdx.x);
  uint4 *original = reinterpret_cast<uint4 *>(site.slots) + 2 * size_t(first_bucket);
  site.slots = region.slots;
  site.buckets = min(tiles.part_buckets, site.buckets - first_bucket);
  site.is_region = true;

  lose_dead_entries(job, tiles);
  region.load(is_empty ? nullptr : original, site.buckets);
  uint32_t entries = 0;
  walk_entries<4>(tiles, group_bits, [&](uint32_t tag, uint32_t home, uint32_t position) {
    region.deal(site.base, tag, home, position);
    entries++;
  });
  __syncthreads();

  region.recall_twins(site.base, site.buckets);
  __syncthreads();

  prefetch_entries(tiles, blockIdx.x + wave);
  auto claim = [&](uint32_t tag, uint32_t home, uint32_t position) {
    const uint32_t value =
        vh_claim_position(&job, Form::of(job.source), site, {home, tag, 0}, position).value;
    if (value == VH_NO_ROOM)
      job.holes[atomicAdd(&job.map.state->spilled, 1)] = position;
    else if (value != site.base + position)
      vh_record_loss(&job, position, value);
  };
  if (const uint32_t listed = listed_count; listed <= region.most_listed) {
    if (site.counted) {
      entries = block_sum<THREADS>(entries);
      if (threadIdx.x == 0) vh_count_taken(&job.map, site, entries - listed);
    }
    for (uint32_t i = threadIdx.x; i < listed; i += THREADS)
      claim(vh_slot_tag(region.listed[i]), region.listed_homes[i], uint32_t(region.listed[i]));
  } else {
    __syncthreads();
    region.load(is_empty ? nullptr : original, site.buckets);
    walk_entries<1>(tiles, group_bits, claim);
  }
  __syncthreads();
  for (uint32_t i = threadIdx.x; i < 2 * site.buckets; i += THREADS)
    __stcs(original + i, reinterpret_cast<const uint4 *>(region.slots)[i]);
}

// Regions are as long as shared memory allows, so that each tile has more entries for each, and
// then shortened to fill the last wave of blocks.
Tiles tiles_to_claim(const vh_context *context, void *scratch, const vh_table *table,
                     uint32_t count) {
  const uint32_t longest = (context->cuda.shared_bytes_per_block - 1024) / Region::UNIT_BYTES;
  const uint32_t units = VH_DIV_UP(4 * table->lines, PART_UNIT),
                 at_once = context->cuda.multiprocessors;
  const uint32_t waves = VH_DIV_UP(units, longest * at_once);
  const uint32_t buckets = VH_MAX(VH_DIV_UP(units, waves * at_once), 2u) * PART_UNIT;
  const Tiles longer = lay_out_tiles(scratch, table, count, LONG_TILE, buckets);
  const Tiles shorter = lay_out_tiles(scratch, table, count, SHORT_TILE, buckets);
  // Short tiles sort faster, but leave a region fewer entries in each.
  const uint32_t most_parts = fits_shared_memory(context, longer) ? SHORT_TILE / 12 : SHORT_TILE;
  return shorter.parts <= most_parts ? shorter : longer;
}

template <class Form> void launch_regions(vh_call *call, Form, const vh_activation *job) {
  const Tiles tiles =
      tiles_to_claim(call->context, job->sorting, &job->map.table, job->source.count);
  launch(call, choose_path<Form>, {sampling_blocks(job->source.count)}, *job);
  launch(call,
         tiles.size == LONG_TILE ? sort_to_claim<Form, LONG_TILE> : sort_to_claim<Form, SHORT_TILE>,
         {tiles.count, tiles.size / TILE_ITEMS, tiles.shared_bytes()}, *job, tiles);
  const uint32_t group_bits = VH_MIN(vh_highest_bit(VH_MAX(tiles.size / 2 / tiles.parts, 2u)), 5u);
  const size_t shared_bytes = tiles.part_buckets / PART_UNIT * Region::UNIT_BYTES;
  launch(call, build_regions<Form>, {tiles.parts, THREADS, shared_bytes}, *job, tiles, group_bits,
         call->context->cuda.multiprocessors);
}

} // namespace

// It pays from a table of about 25 MB, if the batch is of its order.
static size_t bytes_to_claim(const vh_context *context, const vh_table *table, uint32_t count) {
  if (table->lines < 200000 || count / 3 < table->lines) return 0;
  const Tiles tiles = tiles_to_claim(context, nullptr, table, count);
  return fits_shared_memory(context, tiles) ? tiles.bytes() : 0;
}

size_t vh_cuda_sorting_bytes(const vh_context *context, const vh_table *table, uint32_t count) {
  return VH_MAX(bytes_to_claim(context, table, count),
                vh_cuda_bytes_to_find(context, table, count));
}

// A batch much longer than the capacity either repeats its keys or does not fit.
bool vh_cuda_may_claim_by_region(const vh_context *context, const vh_activation *job) {
  const uint32_t count = job->source.count;
  return job->sorting && count / 2 < job->map.capacity &&
         bytes_to_claim(context, &job->map.table, count);
}

void vh_cuda_claim_by_region(vh_call *call, const vh_activation *job) {
  WITH_FORM_TYPE(job->source.form, launch_regions, call, job);
}
