// Finding keys and their neighbours in place.
#include "launch.cuh"

namespace {

template <class Form> __global__ void find_keys(const vh_lookup job) {
  await_earlier_kernels();
  const vh_form form = Form::of(job.source);
  const uint32_t position = thread_id();
  if (position >= job.source.count) return;
  vh_key key;
  bool live = vh_source_fetch(&job.source, form, vh_source_end(&job.source), position, &key);
  job.indices[position] = live ? vh_table_find(&job.table, form.shape, key) : -1;
}

// A thread for each result, so that a warp asks for nearby keys and writes in sequence.
template <class Form> __global__ void find_offsets(const vh_lookup job, const uint32_t keys_each) {
  await_earlier_kernels();
  const vh_form form = Form::of(job.source);
  const uint32_t first = blockIdx.x * keys_each, end = vh_source_end(&job.source);
  const uint32_t results = min(keys_each, job.source.count - first) * job.offset_count;
  int32_t *indices = job.indices + size_t(first) * job.offset_count;
  for (uint32_t i = threadIdx.x; i < results; i += BLOCK) {
    vh_key key;
    bool live = vh_source_fetch(&job.source, form, end, first + i / job.offset_count, &key);
    vh_step step = vh_step_of(&job, form.shape, i % job.offset_count);
    indices[i] = live ? vh_find_neighbor(&job.table, form.shape, key, step) : -1;
  }
}

// The 26 or 27 standard neighbours. They make three slices of 3 x 3 across x, and a key that
// follows the one before it closely along x shares one or two of its slices, which are looked up
// once.
constexpr uint32_t CUBE_KEYS = 160;

// How many of the key's slices the key before it does not have.
__device__ uint32_t new_slices(vh_shape shape, vh_key before, vh_key key) {
  for (int32_t gap = 0; gap < 3; gap++) {
    vh_key moved = before;
    if (vh_key_step(shape, &moved, vh_step_xyz(shape, gap, 0, 0)) &&
        vh_key_equal(shape, moved, key))
      return gap;
  }
  return 3;
}

// A block's slices. Cell z * 3 + y of slice s is found[9 * s + cell].
template <class Form> struct Slices {
  static constexpr uint32_t MOST = 3 * CUBE_KEYS, MOST_LISTED = 512;
  static constexpr int32_t UNDECIDED = -2;
  int32_t found[9 * (MOST + 3)]; // the last three hold -1, for the keys that take no part
  uint16_t owners[MOST];         // a slice's key << 2 | its step along x, plus 1
  uint16_t firsts[CUBE_KEYS], listed[MOST_LISTED + 3];
  uint32_t undecided;

  // Returns their number.
  __device__ uint32_t list(const vh_source &source, uint32_t first) {
    const vh_form form = Form::of(source);
    const uint32_t end = vh_source_end(&source), own = threadIdx.x;
    vh_key key, before;
    const bool live = own < CUBE_KEYS && vh_source_fetch(&source, form, end, first + own, &key);
    const bool follows =
        live && own && vh_source_fetch(&source, form, end, first + own - 1, &before);
    const uint32_t fresh = follows ? new_slices(form.shape, before, key) : live ? 3 : 0;
    uint32_t count;
    const uint32_t stop = block_prefix(fresh, count) + fresh;
    for (uint32_t k = 0; k < 3; k++)
      if (k + fresh >= 3) owners[stop - 3 + k] = own << 2 | k;
    if (own < CUBE_KEYS) firsts[own] = 9 * (live ? stop - 3 : MOST);
    if (own < 27) found[9 * MOST + own] = -1;
    if (own == 0) undecided = 0;
    return count;
  }

  // Of the cell's row along z, which is number 3 * s + y. False if it is outside the key type.
  __device__ bool middle_of_row(const vh_source &source, uint32_t first, uint32_t row,
                                vh_key &key) const {
    const vh_form form = Form::of(source);
    const uint32_t owner = owners[row / 3];
    key = vh_source_key(&source, form, first + owner / 4);
    return vh_key_step(form.shape, &key,
                       vh_step_xyz(form.shape, int(owner % 4) - 1, int(row % 3) - 1, 0));
  }

  // The first bucket decides nine lookups in ten. A warp that searched on for the tenth would
  // mostly idle, so those are listed for later.
  __device__ void try_row(const vh_lookup &job, uint32_t first, uint32_t row) {
    const vh_shape shape = Form::of(job.source).shape;
    vh_key middle;
    const bool is_inside = middle_of_row(job.source, first, row, middle);
    vh_probe probes[3];
    vh_bucket buckets[3];
    bool exist[3];
#pragma unroll
    for (int z = 0; z < 3; z++) {
      vh_key key = middle;
      exist[z] = is_inside & vh_key_step(shape, &key, vh_step_xyz(shape, 0, 0, z - 1));
      probes[z] = vh_probe_start(&job.table, shape, key);
    }
#pragma unroll
    for (int z = 0; z < 3; z++) buckets[z] = vh_bucket_load(job.table.slots, probes[z].bucket);
    const uint32_t at = row + row / 3 * 6;
    uint32_t open = 0;
#pragma unroll
    for (int z = 0; z < 3; z++) {
      const int32_t value = int32_t(vh_bucket_last(&buckets[z], probes[z].tag));
      const bool decides = ((value < 0) & vh_bucket_has_room(&buckets[z])) |
                           ((value >= 0) & !(probes[z].tag & VH_INEXACT));
      found[at + 3 * z] = !exist[z] ? -1 : decides ? value : UNDECIDED;
      open |= uint32_t(exist[z] & !decides) << z;
    }
    if (!open) return;
    uint32_t next = min(atomicAdd(&undecided, __popc(open)), MOST_LISTED);
#pragma unroll
    for (int z = 0; z < 3; z++)
      if (open >> z & 1) listed[next++] = at + 3 * z;
  }

  // An exact tag is undecided only if its first bucket was full of others.
  __device__ void search(const vh_lookup &job, uint32_t first, uint32_t at) {
    const vh_shape shape = Form::of(job.source).shape;
    vh_key key;
    middle_of_row(job.source, first, at / 9 * 3 + at % 3, key);
    vh_key_step(shape, &key, vh_step_xyz(shape, 0, 0, int(at % 9 / 3) - 1));
    vh_probe probe = vh_probe_start(&job.table, shape, key);
    if (!(probe.tag & VH_INEXACT)) vh_probe_next(&job.table, 4 * job.table.lines, &probe);
    found[at] = int32_t(vh_table_search(&job.table, shape, key, &probe));
  }
};

template <class Form, uint32_t Count>
__global__ RESIDENT(BLOCK, Form::tuned ? 6 : 3) void find_cubes(const vh_lookup job) {
  __shared__ Slices<Form> slices;
  await_earlier_kernels();
  const uint32_t first = blockIdx.x * CUBE_KEYS, count = slices.list(job.source, first);
  __syncthreads();
  for (uint32_t row = threadIdx.x; row < 3 * count; row += BLOCK) slices.try_row(job, first, row);
  __syncthreads();
  const bool all_listed = slices.undecided <= slices.MOST_LISTED;
  for (uint32_t i = threadIdx.x; i < (all_listed ? slices.undecided : 9 * count); i += BLOCK) {
    const uint32_t at = all_listed ? slices.listed[i] : i;
    if (slices.found[at] == slices.UNDECIDED) slices.search(job, first, at);
  }
  __syncthreads();

  // Eight keys at a time, so that a thread keeps its neighbour and the stores fill whole sectors.
  if (threadIdx.x >= 8 * Count) return;
  const uint32_t cell = vh_standard_cell(Count, threadIdx.x % Count), own = threadIdx.x / Count;
  const int32_t *found = slices.found + cell % 3 * 9 + cell / 3;
  int32_t *indices = job.indices + size_t(first) * Count + threadIdx.x;
#pragma unroll
  for (uint32_t k = 0; k < CUBE_KEYS; k += 8)
    if (first + own + k < job.source.count)
      __stcs(indices + k * Count, found[slices.firsts[own + k]]);
}

template <class Form> void launch_find(vh_call *call, Form, const vh_lookup *job) {
  launch(call, find_keys<Form>, {VH_DIV_UP(job->source.count, BLOCK)}, *job);
}

template <class Form> void launch_neighbors(vh_call *call, Form, const vh_lookup *job) {
  const uint32_t count = job->source.count, each = job->offset_count;
  if (!job->offsets && each >= 26)
    return launch(call, each == 27 ? find_cubes<Form, 27> : find_cubes<Form, 26>,
                  {VH_DIV_UP(count, CUBE_KEYS)}, *job);
  const uint32_t keys_each = VH_MAX(2 * BLOCK / each, 1u);
  launch(call, find_offsets<Form>, {VH_DIV_UP(count, keys_each)}, *job, keys_each);
}

} // namespace

void vh_cuda_find(vh_call *call, const vh_lookup *job) {
  if (vh_cuda_find_sorted(call, job)) return;
  WITH_FORM_TYPE(job->source.form, launch_find, call, job);
}

void vh_cuda_find_neighbors(vh_call *call, const vh_lookup *job) {
  WITH_FORM_TYPE(job->source.form, launch_neighbors, call, job);
}
