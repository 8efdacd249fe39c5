#include "duo.h"

#include <sys/resource.h>
#include <unistd.h>

#include "room/building.h"
#include "room/room.h"

enum { WIDTH = 64, HEIGHT = 48 };

duo duo_open(vh_context *context, vh_grid_options options) {
  if (!options.memory_budget_bytes) options.memory_budget_bytes = WALK_BUDGET;
  duo d = {context, ledger_open(info_of(context).device), options.memory_budget_bytes};
  vh_context *counted = duo_counted_context(&d), *cpu = open_cpu(1);
  d.paged = open_grid(counted, WALK_VOXEL_M, options);
  options.memory_budget_bytes = 0;
  d.unlimited = open_grid(cpu, WALK_VOXEL_M, options);
  vh_context_destroy(counted), vh_context_destroy(cpu);
  return d;
}

static void check_peak(const duo *d) {
  CHECK(d->counted->peak_bytes <= d->budget_bytes, "the grid held %zu bytes of a budget of %zu",
        (size_t)d->counted->peak_bytes, d->budget_bytes);
}

void duo_close(duo *d) {
  vh_grid_destroy(d->paged), vh_grid_destroy(d->unlimited);
  check_peak(d);
  ledger_close(d->counted);
}

vh_context *duo_counted_context(const duo *d) {
  vh_context_options options = ledger_options(d->counted);
  options.threads = 2;
  return open_context(options);
}

const vh_frame *walk_frame(size_t number) {
  static struct {
    vh_frame frame;
    double pose[16];
    uint16_t depth[WIDTH * HEIGHT];
    uint8_t color[WIDTH * HEIGHT * 3];
  } rendered[WALK_FRAMES];
  CHECK_TRUE(number < WALK_FRAMES);
  vh_frame *frame = &rendered[number].frame;
  if (frame->struct_size) return frame;
  *frame = (vh_frame){sizeof *frame, room_camera(WIDTH, HEIGHT), rendered[number].pose,
                      rendered[number].depth, .color = rendered[number].color};
  building_pose(WALK_ROOMS, number * building_frame_count(WALK_ROOMS) / WALK_FRAMES,
                rendered[number].pose);
  building_render(WALK_ROOMS, &frame->camera, frame->world_from_camera, rendered[number].depth,
                  rendered[number].color);
  return frame;
}

vh_scan walk_scan(size_t number) {
  static float points[WALK_FRAMES][WIDTH * HEIGHT][3];
  const vh_frame *frame = walk_frame(number);
  const vh_camera *camera = &frame->camera;
  for (int v = 0; v < HEIGHT; v++)
    for (int u = 0; u < WIDTH; u++) {
      float *point = points[number][v * WIDTH + u];
      point[2] = (float)frame_depth_m(frame, u, v);
      point[0] = (float)((u - camera->cx) / camera->fx) * point[2];
      point[1] = (float)((v - camera->cy) / camera->fy) * point[2];
    }
  return (vh_scan){sizeof(vh_scan), points[number], COUNT_OF(points[number]),
                   .world_from_scan = frame->world_from_camera, .color = frame->color};
}

void duo_walk(duo *d, size_t first, size_t last) {
  for (size_t n = first;; n += first < last ? 1 : SIZE_MAX) {
    step("frame %zu", n);
    fuse_placed(d->context, d->paged, walk_frame(n), n % 3 ? ON_HOST : ON_DEVICE);
    OK(vh_grid_fuse(d->unlimited, walk_frame(n)));
    if (n == last) return;
  }
}

/* A file ends in the checksum of all before it, so its length and last bytes stand for all. */
static bool digest(void *sum, const void *bytes, size_t count) {
  uint32_t last = 0;
  if (count >= sizeof last) memcpy(&last, (const char *)bytes + count - sizeof last, sizeof last);
  *(uint64_t *)sum = scramble(*(uint64_t *)sum + count) + last;
  return true;
}

uint64_t file_digest(const vh_grid *grid) {
  uint64_t sum = 0;
  OK(vh_grid_serialize(grid, digest, &sum));
  return sum;
}

void duo_check(const duo *d) {
  const vh_grid_stats got = stats_of(d->paged), want = stats_of(d->unlimited);
  CHECK_EQUAL(got.blocks, want.blocks);
  CHECK_EQUAL(got.halvings, want.halvings);
  CHECK_EQUAL(got.bytes, d->counted->bytes);
  CHECK_TRUE(file_digest(d->paged) == file_digest(d->unlimited));
  check_peak(d);
}

size_t named_budget(void) {
  CHECK_MESSAGE("needs ");
  return strtoull(strstr(vh_last_error(), "needs ") + strlen("needs "), NULL, 10);
}

void limit_host_memory(size_t more_bytes) {
#ifdef CAN_LIMIT_HOST_MEMORY
  static struct rlimit usual;
  if (!usual.rlim_max) CHECK_EQUAL(getrlimit(RLIMIT_AS, &usual), 0);
  struct rlimit limit = usual;
  if (more_bytes != SIZE_MAX) {
    char text[64] = "";
    FILE *file = fopen("/proc/self/statm", "r");
    CHECK_TRUE(file && fgets(text, sizeof text, file) && !fclose(file));
    limit.rlim_cur = strtoull(text, NULL, 10) * (size_t)sysconf(_SC_PAGESIZE) + more_bytes;
  }
  CHECK_EQUAL(setrlimit(RLIMIT_AS, &limit), 0);
#else
  (void)more_bytes;
#endif
}
