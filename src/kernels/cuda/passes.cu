// The plain passes, as kernels.
#include "launch.cuh"

static_assert(BLOCK == VH_CROWD);

namespace {

template <class Job, uint64_t (*Element)(const Job *, size_t)>
__global__ __launch_bounds__(BLOCK) void run_pass(const Job job, const vh_launch how) {
  await_earlier_kernels();
  if (!vh_launch_is_open(&how)) return;
  uint64_t tally = 0;
#pragma unroll 1
  for (size_t i = thread_id(); i < how.count; i += size_t(gridDim.x) * BLOCK)
    tally += Element(&job, i);
  if (!how.tally) return;
  tally = block_sum(tally);
  if (threadIdx.x == 0) vh_launch_tally(&how, tally);
}

} // namespace

void vh_cuda_run(vh_call *call, vh_pass pass, const void *job, vh_launch how) {
  // Many blocks balance uneven elements, but each costs a little if it tallies or finds a closed
  // gate.
  const size_t most = resident_blocks(call) * (how.gate ? 1 : how.tally ? 4 : 32);
  const Shape shape = {uint32_t(VH_MIN(VH_DIV_UP(how.count, BLOCK), most))};
  switch (pass) {
#define LAUNCH_PASS(name, type, grain)                                                             \
  case VH_PASS_##name:                                                                             \
    return launch(call, run_pass<type, vh_pass_##name>, shape, *static_cast<const type *>(job),    \
                  how);
    VH_PASSES(LAUNCH_PASS)
  case VH_PASS_COUNT: break;
  }
}
