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
constexpr uint32_t CUBE_KEYS = 128;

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

template <class Form, uint32_t Count>
__global__ RESIDENT(BLOCK, Form::tuned ? 8 : 4) void find_cubes(const vh_lookup job) {
  __shared__ int32_t found[3 * CUBE_KEYS * 9];
  __shared__ uint16_t owners[3 * CUBE_KEYS];  // a slice's key << 2 | its step along x, plus 1
  __shared__ int16_t first_slices[CUBE_KEYS]; // negative for a key that takes no part
  await_earlier_kernels();
  const vh_source &source = job.source;
  const vh_form form = Form::of(source);
  const uint32_t first = blockIdx.x * CUBE_KEYS, end = vh_source_end(&source), own = threadIdx.x;

  vh_key key, before;
  const bool live = own < CUBE_KEYS && vh_source_fetch(&source, form, end, first + own, &key);
  const bool follows = live && own && vh_source_fetch(&source, form, end, first + own - 1, &before);
  const uint32_t fresh = follows ? new_slices(form.shape, before, key) : live ? 3 : 0;
  uint32_t slices;
  const uint32_t stop = block_prefix(fresh, slices) + fresh;
  for (uint32_t k = 3 - fresh; k < 3; k++) owners[stop - 3 + k] = own << 2 | k;
  if (own < CUBE_KEYS) first_slices[own] = live ? int(stop) - 3 : -1;
  __syncthreads();

  for (uint32_t i = threadIdx.x; i < 9 * slices; i += BLOCK) {
    const uint32_t owner = owners[i / 9], cell = i % 9;
    vh_step step =
        vh_step_xyz(form.shape, int(owner % 4) - 1, int(cell % 3) - 1, int(cell / 3) - 1);
    found[i] = vh_find_neighbor(&job.table, form.shape,
                                vh_source_key(&source, form, first + owner / 4), step);
  }
  __syncthreads();

  int32_t *indices = job.indices + size_t(first) * Count;
  for (uint32_t i = threadIdx.x; i < min(CUBE_KEYS, source.count - first) * Count; i += BLOCK) {
    const int32_t slice = first_slices[i / Count], cell = vh_standard_cell(Count, i % Count);
    __stcs(indices + i, slice < 0 ? -1 : found[9 * (slice + cell % 3) + cell / 3]);
  }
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
  if (job->sorting) return vh_cuda_find_sorted(call, job);
  VH_WITH_FORM(job->source.form, launch_find, call, job);
}

void vh_cuda_find_neighbors(vh_call *call, const vh_lookup *job) {
  VH_WITH_FORM(job->source.form, launch_neighbors, call, job);
}
