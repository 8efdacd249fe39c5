// Ray casting: a thread for each pixel.
#include "launch.cuh"

namespace {

// A warp takes a patch of 8 x 4 pixels, whose rays mostly meet the same blocks at the same time.
constexpr int PATCH_WIDTH = 8, PATCH_HEIGHT = 4, PATCHES = 2, THREADS = 32 * PATCHES;

template <bool PoseOnDevice> __global__ RESIDENT(THREADS, 16) void cast(const vh_casting job) {
  await_earlier_kernels();
  const int u = int(blockIdx.x * PATCH_WIDTH + threadIdx.x % PATCH_WIDTH);
  const int v = int(blockIdx.y * PATCH_HEIGHT * PATCHES + threadIdx.x / PATCH_WIDTH);
  if (u >= job.width || v >= job.height) return;
  vh_cursor cursor = vh_cursor_start();
  const vh_view *view = !PoseOnDevice ? &job.view : job.state->pose_fault ? NULL : &job.state->view;
  vh_cast_pixel(&job, view, &cursor, u, v);
}

} // namespace

void vh_cuda_cast(vh_call *call, const vh_casting *job) {
  const dim3 blocks(VH_DIV_UP(job->width, PATCH_WIDTH),
                    VH_DIV_UP(job->height, PATCH_HEIGHT * PATCHES));
  launch(call, job->pose ? cast<true> : cast<false>, {blocks, THREADS}, *job);
}
