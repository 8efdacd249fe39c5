// Fusion's first kernel, which lists the blocks that frames can reach; see grid/fuse.h.
#include "launch.cuh"

namespace {

constexpr uint32_t TILE_WIDTH = 32;

// A list that drops an item if it is the latest one with its hash. Some repeats get through, which
// costs time and changes nothing.
template <class T, uint32_t Size, uint32_t Hashes> struct Distinct {
  T latest[Hashes], items[Size];
  uint32_t count;

  __device__ void clear() {
#pragma unroll
    for (uint32_t i = 0; i < Hashes; i += BLOCK) latest[i + threadIdx.x] = ~T(0);
    if (threadIdx.x == 0) count = 0;
  }

  // Returns false if there was no room.
  __device__ bool add(T item, uint32_t hash) {
    if (atomicExch(&latest[vh_scale(hash * 0x9e3779b1u, Hashes)], item) == item) return true;
    uint32_t at = atomicAdd(&count, 1);
    if (at < Size) items[at] = item;
    return at < Size;
  }
};

// Eight threads share a box, by the parity of its blocks' coordinates. Most boxes span two blocks
// or fewer on each axis, and then no thread has more than one.
template <class Visit> __device__ void visit_share(vh_box box, uint32_t eighth, Visit visit) {
  const uint32_t span = box.last - box.first;
  const uint32_t last_x = span & 1023, last_y = span >> 10 & 1023, last_z = span >> 20;
  uint32_t x = eighth & 1, y = eighth >> 1 & 1, z = eighth >> 2;
  if ((x > last_x) | (y > last_y)) return;
#pragma unroll 1
  while (z <= last_z && visit(box.first + (z << 20 | y << 10 | x))) {
    if ((x += 2) > last_x) x &= 1, y += 2;
    if (y > last_y) y &= 1, z += 2;
  }
}

// A thread's pixels: part of a column of its tile. Past the image's edge they repeat its last ones.
template <int Rows> struct Column {
  static constexpr uint32_t TILE_HEIGHT = WARPS * Rows;
  const vh_images &images;
  const int own_u = int(blockIdx.x * TILE_WIDTH + lane_id()), u = min(own_u, images.width - 1);
  const int top = int(blockIdx.y * TILE_HEIGHT + threadIdx.x / 32 * Rows);
  vh_pixel pixels[Rows] = {};
  vh_aim aims[Rows] = {};

  template <class Visit> __device__ void each_row(Visit visit) const {
#pragma unroll
    for (int j = 0; j < Rows; j++) visit(j, min(top + j, images.height - 1));
  }

  // No branch stands between the loads, so that they all overlap.
  template <bool Color> __device__ void read_plain() {
    each_row([&](int j, int v) {
      aims[j] = vh_aim_of(&images.lens, false, u, v);
      pixels[j].depth = vh_read_depth(&images, images.is_float, u, v);
      if (Color) pixels[j].color = vh_read_color(&images, images.color_step, u, v);
    });
  }

  __device__ void read_plain() { images.color ? read_plain<true>() : read_plain<false>(); }

  __device__ void read_any() {
    each_row([&](int j, int v) { pixels[j] = vh_read_pixel(&images, u, v, &aims[j]); });
  }

  __device__ void keep(vh_pixel *converted) const {
    each_row([&](int j, int v) {
      if (own_u == u && top + j == v) converted[v * images.width + u] = pixels[j];
    });
  }

  __device__ bool has_depths_of(const Column &other) const {
    bool same = true;
    each_row([&](int j, int) { same &= pixels[j].depth == other.pixels[j].depth; });
    return same;
  }
};

// A tile of pixels gathers its distinct boxes, then their distinct blocks, and only then asks the
// table. Every thread must make each call.
template <int Rows> struct Tile {
  static constexpr uint32_t MOST_BLOCKS = 512;
  Distinct<unsigned long long, VH_MAX(Rows *BLOCK, MOST_BLOCKS), VH_MAX(Rows / 2, 1) * BLOCK> boxes;
  Distinct<uint32_t, MOST_BLOCKS, MOST_BLOCKS> blocks;

  __device__ void clear() {
    boxes.clear();
    blocks.clear();
    __syncthreads();
  }

  // The blocks that find no room go to `spill`.
  template <class Spill>
  __device__ void gather(const Column<Rows> &column, const vh_view &view, float band, Spill spill) {
    vh_box above = {1, 0};
    column.each_row([&](int j, int) {
      const vh_box box = vh_pixel_box(&view, band, column.aims[j], column.pixels[j].depth);
      const vh_box left = {__shfl_up_sync(ALL_LANES, box.first, 1),
                           __shfl_up_sync(ALL_LANES, box.last, 1)};
      if (box.first <= box.last && !(lane_id() && vh_box_equal(box, left)) &&
          !vh_box_equal(box, above))
        boxes.add(uint64_t(box.last) << 32 | box.first, box.first * 0x85ebca6bu + box.last);
      above = box;
    });
    __syncthreads();
    for (uint32_t i = threadIdx.x / 8, count = boxes.count; i < count; i += BLOCK / 8)
      visit_share({uint32_t(boxes.items[i]), uint32_t(boxes.items[i] >> 32)}, threadIdx.x % 8,
                  [&](uint32_t block) { return blocks.add(block, block) || spill(block); });
    __syncthreads();
  }

  template <class Visit> __device__ void each_block(Visit visit) const {
    for (uint32_t i = threadIdx.x; i < min(blocks.count, MOST_BLOCKS); i += BLOCK)
      visit(blocks.items[i]);
  }
};

// A hint is safe while earlier kernels may still be writing the images.
template <uint32_t Height> __device__ void prefetch_tile(const vh_images &images) {
  if (threadIdx.x >= 2 * Height) return;
  const size_t u =
      min(blockIdx.x * TILE_WIDTH + threadIdx.x % 2 * (TILE_WIDTH - 1), images.width - 1);
  const size_t v = min(blockIdx.y * Height + threadIdx.x / 2, images.height - 1);
  vh_prefetch(images.depth + v * images.depth_stride + u * (images.is_float ? 4 : 2));
  if (images.color) vh_prefetch(images.color + v * images.color_stride + u * images.color_step);
}

// The map's size and end. They are read beside the pixels, and make a site after those have come.
struct Extent {
  uint32_t size, end;

  __device__ explicit Extent(const vh_map_state *state) : size(state->size), end(state->end) {}

  __device__ vh_site site(vh_store map) const {
    vh_map_state state;
    state.size = size, state.end = end;
    map.state = &state;
    return vh_site_of(&map, VH_NONE, blockIdx.x + blockIdx.y);
  }
};

// With `guesses`, a tile gathers its blocks while the last frame is still being integrated. The
// kernels ahead may yet write the depth image, so it reads that again after them, and starts over
// if it has changed.
template <bool OnDevice, int Rows>
__global__ RESIDENT(BLOCK, 6) void mark(const vh_fusion job, bool guesses) {
  __shared__ Tile<Rows> tile;
  const vh_view &view = OnDevice ? job.state->view : job.view;
  Column<Rows> guess{job.images}, column{job.images};
  prefetch_tile<Column<Rows>::TILE_HEIGHT>(job.images);
  tile.clear();
  bool is_gathered = !OnDevice && guesses;
  if (is_gathered) {
    guess.template read_plain<false>();
    tile.gather(guess, view, job.band, [](uint32_t) { return false; });
  }
  await_earlier_kernels();
  if (OnDevice && job.state->pose_fault) return;
  const Extent extent(job.map.state);
  column.read_plain();
  const vh_site site = extent.site(job.map);
  auto touch = [&](uint32_t block) { return vh_touch_block(&job, &view, site, block); };
  column.keep(job.pixels);
  if (is_gathered) {
    is_gathered =
        __syncthreads_and(column.has_depths_of(guess) && tile.blocks.count <= tile.MOST_BLOCKS);
    if (!is_gathered) tile.clear();
  }
  if (!is_gathered) tile.gather(column, view, job.band, touch);
  tile.each_block(touch);
}

// Each shot has a layer of tiles, as large as the largest image.
template <bool OnlyConverts> __global__ RESIDENT(BLOCK, 5) void mark_group(const vh_fusion job) {
  __shared__ Tile<2> tile;
  __shared__ vh_shot shot;
  if (!OnlyConverts) tile.clear();
  await_earlier_kernels();
  copy_to_shared<BLOCK>(&shot, job.state->shots + blockIdx.z, 1);
  __syncthreads();
  if (shot.action == VH_ACTION_NONE || int(blockIdx.x * TILE_WIDTH) >= shot.images.width ||
      int(blockIdx.y * Column<2>::TILE_HEIGHT) >= shot.images.height)
    return;
  Column<2> column{shot.images};
  vh_images_are_plain(&shot.images) ? column.read_plain() : column.read_any();
  if (vh_shot_keeps_pixels(&job, &shot)) column.keep(job.pixels + shot.first_pixel);
  if (OnlyConverts) return;
  auto touch = [&](uint32_t block) { return vh_gather_block(&job, &shot, blockIdx.z, block); };
  tile.gather(column, shot.view, job.band, touch);
  tile.each_block(touch);
}

dim3 tiles_of(const vh_fusion &job, uint32_t rows) {
  return {VH_DIV_UP(job.images.width, TILE_WIDTH), VH_DIV_UP(job.images.height, WARPS * rows),
          job.shot_count};
}

// Guessing is in vain if the stream is idle, or if the images are still on their way from the host.
template <int Rows> void mark_alone(vh_call *call, const vh_fusion &job) {
  launch(call, job.view_on_device ? mark<true, Rows> : mark<false, Rows>, {tiles_of(job, Rows)},
         job, job.is_streamed && !call->staged);
}

} // namespace

void vh_cuda_mark(vh_call *call, const vh_fusion *job) {
  if (job->round != VH_ROUND_ALONE)
    return launch(call, job->round == VH_ROUND_LATER ? mark_group<true> : mark_group<false>,
                  {tiles_of(*job, 2)}, *job);
  // A small image is spread over all the threads, and a large one shares each tile's fixed costs.
  const size_t pixels = size_t(job->images.width) * job->images.height;
  const size_t threads = size_t(resident_blocks(call)) * BLOCK;
  (2 * pixels <= threads   ? mark_alone<1>
   : pixels <= 4 * threads ? mark_alone<2>
                           : mark_alone<4>)(call, *job);
}
