// Ray casting: a thread for each pixel.
#include "launch.cuh"

namespace {

// A warp takes a patch of 8 x 4 pixels, whose rays mostly meet the same blocks at the same time.
constexpr int PATCH_WIDTH = 8, PATCH_HEIGHT = 4, TILE_WIDTH = 16, TILE_HEIGHT = 8;
constexpr int THREADS = TILE_WIDTH * TILE_HEIGHT;

template <bool PoseOnDevice> __global__ RESIDENT(THREADS, 8) void cast(const vh_casting job) {
  await_earlier_kernels();
  __builtin_assume(job.field.min_views > 0);
  const vh_view *view = &job.view;
  if (PoseOnDevice) {
    __shared__ vh_view shared_view;
    if (threadIdx.x == 0 && !job.state->pose_fault) shared_view = job.state->view;
    __syncthreads();
    view = job.state->pose_fault ? nullptr : &shared_view;
  }
  const uint32_t patch = threadIdx.x / 32;
  const int u = int(blockIdx.x * TILE_WIDTH + patch % 2 * PATCH_WIDTH + lane_id() % PATCH_WIDTH);
  const int v = int(blockIdx.y * TILE_HEIGHT + patch / 2 * PATCH_HEIGHT + lane_id() / PATCH_WIDTH);
  if (u < job.width && v < job.height) vh_cast_pixel(&job, view, u, v);
}

} // namespace

void vh_cuda_cast(vh_call *call, const vh_casting *job) {
  const dim3 blocks(VH_DIV_UP(job->width, TILE_WIDTH), VH_DIV_UP(job->height, TILE_HEIGHT));
  launch(call, job->pose ? cast<true> : cast<false>, {blocks, THREADS}, *job);
}
