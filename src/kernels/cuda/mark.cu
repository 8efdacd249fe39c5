// Fusion's first kernel, which lists the blocks that frames can reach; see grid/fuse.h.
#include "launch.cuh"

namespace {

constexpr uint32_t TILE_WIDTH = 32, ROWS_EACH = 2, TILE_HEIGHT = WARPS * ROWS_EACH;
constexpr uint32_t TILE_PIXELS = TILE_WIDTH * TILE_HEIGHT;

// A list that drops an item if it is the latest one with its hash. Some repeats get through, which
// costs time and changes nothing.
template <class T, uint32_t Size> struct Distinct {
  T latest[Size], items[Size];
  uint32_t count;

  __device__ void clear() {
    for (uint32_t i = threadIdx.x; i < Size; i += BLOCK) latest[i] = ~T(0);
    if (threadIdx.x == 0) count = 0;
  }

  // Returns false if there was no room.
  __device__ bool add(T item, uint32_t hash) {
    if (atomicExch(&latest[vh_scale(hash * 0x9e3779b1u, Size)], item) == item) return true;
    uint32_t at = atomicAdd(&count, 1);
    if (at < Size) items[at] = item;
    return at < Size;
  }
};

// Eight threads share a box, by the parity of its blocks' coordinates. Most boxes span two blocks
// or fewer on each axis, and then no thread has more than one.
template <class Visit> __device__ void visit_share(vh_box box, uint32_t eighth, Visit visit) {
  const uint32_t span = box.last - box.first;
#pragma unroll 1
  for (uint32_t z = eighth >> 2; z <= span >> 20; z += 2)
#pragma unroll 1
    for (uint32_t y = eighth >> 1 & 1; y <= (span >> 10 & 1023); y += 2)
#pragma unroll 1
      for (uint32_t x = eighth & 1; x <= (span & 1023); x += 2)
        if (!visit(box.first + (z << 20 | y << 10 | x))) return;
}

// A tile of pixels gathers its distinct boxes, then their distinct blocks, and only then asks the
// table.
struct Tile {
  Distinct<unsigned long long, TILE_PIXELS> boxes;
  Distinct<uint32_t, 512> blocks;

  __device__ void open(const vh_fusion &job) {
    boxes.clear();
    blocks.clear();
    __syncthreads();
    await_earlier_kernels();
    if (blockIdx.x + blockIdx.y + threadIdx.x == 0) job.state->is_binned = 0;
  }

  // Leaves the converted pixels in `kept`, if it is not null.
  template <bool Plain, bool OnlyConverts>
  __device__ void gather_boxes(const vh_images &images, const vh_view &view, float band,
                               vh_pixel *kept) {
    // Threads past the image's edge repeat its last pixels.
    const int own_u = int(blockIdx.x * TILE_WIDTH + lane_id()), u = min(own_u, images.width - 1);
    const int top = int(blockIdx.y * TILE_HEIGHT + threadIdx.x / 32 * ROWS_EACH);
    vh_pixel pixels[ROWS_EACH] = {};
    vh_aim aims[ROWS_EACH];
    auto each_row = [&](auto visit) {
#pragma unroll
      for (int j = 0; j < int(ROWS_EACH); j++) visit(pixels[j], min(top + j, images.height - 1), j);
    };
    if (Plain && images.color)
      each_row([&](vh_pixel &pixel, int v, int) {
        pixel.color = vh_read_color(&images, images.color_step, u, v);
      });
    each_row([&](vh_pixel &pixel, int v, int j) {
      aims[j] = vh_aim_of(&images.lens, false, u, v);
      if (Plain)
        pixel.depth = vh_read_depth(&images, images.is_float, u, v);
      else
        pixel = vh_read_pixel(&images, u, v, &aims[j]);
    });

    vh_box above = {1, 0};
    each_row([&](vh_pixel &pixel, int v, int j) {
      if (kept && own_u == u && top + j == v) kept[v * images.width + u] = pixel;
      if (OnlyConverts) return;
      const vh_box box = vh_pixel_box(&view, band, aims[j], pixel.depth);
      const vh_box left = {__shfl_up_sync(ALL_LANES, box.first, 1),
                           __shfl_up_sync(ALL_LANES, box.last, 1)};
      if (box.first <= box.last && !(lane_id() && vh_box_equal(box, left)) &&
          !vh_box_equal(box, above))
        boxes.add(uint64_t(box.last) << 32 | box.first, box.first * 0x85ebca6bu + box.last);
      above = box;
    });
  }

  template <class Touch> __device__ void touch_blocks(Touch touch) {
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < 8 * boxes.count; i += BLOCK)
      visit_share({uint32_t(boxes.items[i / 8]), uint32_t(boxes.items[i / 8] >> 32)}, i % 8,
                  [&](uint32_t block) { return blocks.add(block, block) || touch(block); });
    __syncthreads();
    for (uint32_t i = threadIdx.x; i < min(blocks.count, 512u); i += BLOCK) touch(blocks.items[i]);
  }
};

template <bool OnDevice> __global__ RESIDENT(BLOCK, 5) void mark(const vh_fusion job) {
  __shared__ Tile tile;
  tile.open(job);
  const vh_view &view = OnDevice ? job.state->view : job.view;
  if (OnDevice && job.state->pose_fault) return;
  const vh_site site = vh_site_of(&job.map, VH_NONE, blockIdx.x + blockIdx.y);
  tile.gather_boxes<true, false>(job.images, view, job.band, job.pixels);
  tile.touch_blocks([&](uint32_t block) { return vh_touch_block(&job, &view, site, block); });
}

// Each shot has a layer of tiles, as large as the largest image.
template <bool OnlyConverts> __global__ RESIDENT(BLOCK, 5) void mark_group(const vh_fusion job) {
  __shared__ Tile tile;
  __shared__ vh_shot shot;
  OnlyConverts ? await_earlier_kernels() : tile.open(job);
  copy_to_shared<BLOCK>(&shot, job.state->shots + blockIdx.z, 1);
  __syncthreads();
  if (shot.action == VH_ACTION_NONE || int(blockIdx.x * TILE_WIDTH) >= shot.images.width ||
      int(blockIdx.y * TILE_HEIGHT) >= shot.images.height)
    return;
  vh_pixel *kept = vh_shot_keeps_pixels(&job, &shot) ? job.pixels + shot.first_pixel : nullptr;
  if (vh_images_are_plain(&shot.images))
    tile.gather_boxes<true, OnlyConverts>(shot.images, shot.view, job.band, kept);
  else
    tile.gather_boxes<false, OnlyConverts>(shot.images, shot.view, job.band, kept);
  if (OnlyConverts) return;
  tile.touch_blocks(
      [&](uint32_t block) { return vh_gather_block(&job, &shot, blockIdx.z, block); });
}

} // namespace

void vh_cuda_mark(vh_call *call, const vh_fusion *job) {
  const dim3 tiles(VH_DIV_UP(job->images.width, TILE_WIDTH),
                   VH_DIV_UP(job->images.height, TILE_HEIGHT), job->shot_count);
  const auto alone = job->view_on_device ? mark<true> : mark<false>;
  const auto group = job->round == VH_ROUND_LATER ? mark_group<true> : mark_group<false>;
  launch(call, job->round == VH_ROUND_ALONE ? alone : group, {tiles}, *job);
}
