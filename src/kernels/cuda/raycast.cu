// Ray casting: a thread for each pixel.
#include "launch.cuh"

namespace {

// A warp takes a patch of 8 x 4 pixels, whose rays mostly meet the same blocks at the same time.
constexpr int PATCH_WIDTH = 8, PATCH_HEIGHT = 4, TILE_WIDTH = 16, TILE_HEIGHT = 8;
constexpr int THREADS = TILE_WIDTH * TILE_HEIGHT, RESIDENT_TILES = 8;

// How much of the way through a pixel lies in marked slices, as far as rays usually go.
__device__ uint32_t marked_length(const vh_casting &job, int u, int v) {
  const vh_point2 ideal = vh_pixel_across(&job.lens, false, u, v);
  const float across[2] = {ideal.x, ideal.y};
  const uint32_t *slices = job.tiling.slices + vh_tile_at(&job.tiling, across);
  uint32_t length = 0;
#pragma unroll
  for (uint32_t word = 0; word < 4; word++)
    length += __popc(slices[word * vh_tile_count(&job.tiling)]) << word;
  return length;
}

// The slowest tiles take several times the mean, so they must not start last. A column of CUDA
// blocks shares 32 tiles from all over the image, and its first row takes the longest of them.
// Every thread of the block must call it. Returns the tile's first pixel.
__device__ int2 choose_tile(const vh_casting &job) {
  __shared__ alignas(16) uint32_t lengths[32];
  __shared__ int2 chosen;
  if (threadIdx.x < 32) {
    const uint32_t columns = VH_DIV_UP(job.width, TILE_WIDTH);
    const uint32_t tile = threadIdx.x * gridDim.x + blockIdx.x;
    const int2 first = {int(tile % columns) * TILE_WIDTH, int(tile / columns) * TILE_HEIGHT};
    const uint32_t length = lengths[threadIdx.x] =
        32 * marked_length(job, first.x + TILE_WIDTH / 2, first.y + TILE_HEIGHT / 2) + threadIdx.x;
    __syncwarp();
    uint32_t longer = 0;
#pragma unroll
    for (uint32_t other : lengths) longer += (length - other) >> 31;
    if (longer == blockIdx.y) chosen = first;
  }
  __syncthreads();
  return chosen;
}

template <bool PoseOnDevice>
__global__ RESIDENT(THREADS, RESIDENT_TILES) void cast(const vh_casting job, bool longest_first) {
  await_earlier_kernels();
  const vh_view *view = &job.view;
  if (PoseOnDevice) {
    __shared__ vh_view shared_view;
    if (threadIdx.x == 0 && !job.state->pose_fault) shared_view = job.state->view;
    __syncthreads();
    view = job.state->pose_fault ? nullptr : &shared_view;
  }
  const int2 first = longest_first
                         ? choose_tile(job)
                         : int2{int(blockIdx.x) * TILE_WIDTH, int(blockIdx.y) * TILE_HEIGHT};
  const uint32_t patch = threadIdx.x / 32;
  const int u = first.x + int(patch % 2 * PATCH_WIDTH + lane_id() % PATCH_WIDTH);
  const int v = first.y + int(patch / 2 * PATCH_HEIGHT + lane_id() / PATCH_WIDTH);
  if (u < job.width && v < job.height) vh_cast_pixel(&job, view, u, v);
}

} // namespace

void vh_cuda_cast(vh_call *call, const vh_casting *job) {
  dim3 blocks(VH_DIV_UP(job->width, TILE_WIDTH), VH_DIV_UP(job->height, TILE_HEIGHT));
  // The order is idle if all tiles start at once, and not worth its cost if few of them are last.
  const uint32_t tiles = blocks.x * blocks.y;
  const uint32_t resident = call->context->cuda.multiprocessors * RESIDENT_TILES;
  const bool longest_first = tiles > resident && tiles < 32 * resident;
  if (longest_first) blocks = dim3(VH_DIV_UP(tiles, 32), 32);
  launch(call, job->pose ? cast<true> : cast<false>, {blocks, THREADS}, *job, longest_first);
}
