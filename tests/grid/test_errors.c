/* Bad arguments and lack of memory give a status and a message, and change nothing. */
#include "pair.h"
#include "support/squeeze.h"

static void check_creation_refused(vh_context *context) {
  const size_t size = sizeof(vh_grid_options);
  const double voxel_sizes[] = {0, -0.01, NAN, INFINITY, 0.9e-6, 1001};
  const vh_grid_options bad[] = {{.struct_size = 0},
                                 {size, .truncation_voxels = 0.9},
                                 {size, .truncation_voxels = 32.1},
                                 {size, .truncation_voxels = NAN},
                                 {size, .capacity = SIZE_MAX},
                                 {size, .fixed_capacity = true, .max_pixels = SIZE_MAX}};
  vh_grid *grid = NULL;
  for (size_t i = 0; i < COUNT_OF(bad); i++) {
    step("voxel size and options %zu", i);
    INVALID(vh_grid_create(context, voxel_sizes[i], NULL, &grid));
    CHECK_MESSAGE("voxel_size_m");
    INVALID(vh_grid_create(context, VOXEL_M, &bad[i], &grid));
    CHECK_TRUE(!grid);
  }
  INVALID(vh_grid_create(NULL, VOXEL_M, NULL, &grid));
  INVALID(vh_grid_create(context, VOXEL_M, NULL, NULL));
}

/* Spoils a copy `f` of the frame, or `m` of its pose, and expects a message with the word. */
#define CHECK_SPOILED(p, change, word)                                                             \
  do {                                                                                             \
    vh_frame f = (p)->frames[0];                                                                   \
    double m[16];                                                                                  \
    f.world_from_camera = memcpy(m, f.world_from_camera, sizeof m);                                \
    step("%s", #change);                                                                           \
    (void)(change);                                                                                \
    INVALID(vh_grid_fuse((p)->grid, &f));                                                          \
    CHECK_MESSAGE(word);                                                                           \
  } while (0)

static void check_frames_refused(const pair *p) {
  CHECK_SPOILED(p, f.struct_size = 0, "struct_size");
  CHECK_SPOILED(p, f.depth = NULL, "depth");
  CHECK_SPOILED(p, f.world_from_camera = NULL, "world_from_camera");
  CHECK_SPOILED(p, f.camera.width = 0, "width");
  CHECK_SPOILED(p, f.camera.height = -1, "height");
  CHECK_SPOILED(p, f.camera.width = VH_MAX_IMAGE_SIDE + 1, "width");
  CHECK_SPOILED(p, f.camera.fx = 0, "fx");
  CHECK_SPOILED(p, f.camera.fy = INFINITY, "fy");
  CHECK_SPOILED(p, f.camera.cx = NAN, "cx");
  CHECK_SPOILED(p, f.camera.k2 = NAN, "distortion");
  CHECK_SPOILED(p, f.camera.k1 = -400, "distortion");
  CHECK_SPOILED(p, f.camera.p1 = INFINITY, "distortion");
  CHECK_SPOILED(p, (f.camera.k1 = 0.1, f.max_depth_m = 9000 * VOXEL_M), "4000");
  CHECK_SPOILED(p, f.color_camera.fx = 50, "colour camera");
  CHECK_SPOILED(p, f.color_from_depth[3] = 0.05, "color_from_depth");
  CHECK_SPOILED(p, (f.mask = f.color, f.mask_stride_bytes = WIDTH - 1), "mask_stride_bytes");
  CHECK_SPOILED(p, f.depth_type = (vh_depth_type)2, "depth_type");
  CHECK_SPOILED(p, f.color_type = (vh_color_type)4, "color_type");
  CHECK_SPOILED(p, f.depth_stride_bytes = 2 * WIDTH - 2, "depth_stride_bytes");
  CHECK_SPOILED(p, f.depth_stride_bytes = SIZE_MAX - 1, "depth_stride_bytes");
  CHECK_SPOILED(p, f.color_stride_bytes = 3 * WIDTH - 1, "color_stride_bytes");
  CHECK_SPOILED(p, f.depth_units_per_m = -1, "depth_units_per_m");
  CHECK_SPOILED(p, f.depth_units_per_m = NAN, "depth_units_per_m");
  CHECK_SPOILED(p, f.max_depth_m = -1, "max_depth_m");
  CHECK_SPOILED(p, f.max_depth_m = NAN, "max_depth_m");
  CHECK_SPOILED(p, f.max_depth_m = 9000 * VOXEL_M, "4000");
  CHECK_SPOILED(p, f.camera = ((vh_camera){1, 1, .fx = 0.5, .fy = 0.5}), "pixel");
  CHECK_SPOILED(p, m[0] = NAN, "pose");
  CHECK_SPOILED(p, m[7] = INFINITY, "pose");
  CHECK_SPOILED(p, m[5] *= 1.1, "pose");
  CHECK_SPOILED(p, (m[0] = -m[0], m[4] = -m[4], m[8] = -m[8]), "pose");
  CHECK_SPOILED(p, m[12] = 0.5, "pose");
  CHECK_SPOILED(p, m[11] = -8.1e6 * VOXEL_M, "pose");
}

TEST_CPU(grid, bad_arguments_change_nothing) {
  pair p = pair_open(context, (vh_grid_options){0});
  pair_fuse(&p, &p.frames[0]);
  check_creation_refused(context);
  check_frames_refused(&p);
  step("other calls");
  vh_mesh *mesh = NULL;
  const size_t size = sizeof(vh_mesh_options);
  INVALID(vh_grid_fuse(NULL, &p.frames[0]));
  INVALID(vh_grid_fuse(p.grid, NULL));
  INVALID(vh_grid_clear(NULL));
  INVALID(vh_grid_reserve(NULL, 1));
  INVALID(vh_grid_reserve(p.grid, SIZE_MAX));
  INVALID(vh_grid_get_stats(p.grid, NULL));
  INVALID(vh_grid_get_stats(p.grid, &(vh_grid_stats){0}));
  INVALID(vh_grid_extract_mesh(NULL, NULL, &mesh));
  INVALID(vh_grid_extract_mesh(p.grid, NULL, NULL));
  INVALID(vh_grid_extract_mesh(p.grid, &(vh_mesh_options){0}, &mesh));
  INVALID(vh_grid_extract_mesh(p.grid, &(vh_mesh_options){size, .min_views = -1}, &mesh));
  INVALID(vh_grid_extract_mesh(p.grid, &(vh_mesh_options){size, .min_views = 65536}, &mesh));
  vh_grid_destroy(NULL), vh_mesh_destroy(NULL);
  pair_fuse(&p, &p.frames[1]);
  pair_close(&p);
}

static vh_status try_fuse(void *subject) {
  const pair *p = subject;
  return vh_grid_fuse(p->grid, &p->frames[1]);
}

static vh_status try_reserve(void *subject) {
  return vh_grid_reserve(((pair *)subject)->grid, 1500);
}

static vh_status try_mesh(void *subject) {
  vh_mesh *mesh = NULL;
  vh_mesh_options options = {sizeof options, .on_device = true};
  vh_status status = vh_grid_extract_mesh(((pair *)subject)->grid, &options, &mesh);
  vh_mesh_destroy(mesh);
  return status;
}

static vh_status try_create(void *subject) {
  vh_grid *grid = NULL;
  vh_grid_options options = {sizeof options, .capacity = 20, .fixed_capacity = true,
                             .max_pixels = PIXELS};
  vh_status status = vh_grid_create(((pair *)subject)->context, VOXEL_M, &options, &grid);
  vh_grid_destroy(grid);
  return status;
}

TEST_BOTH(grid, out_of_memory_changes_nothing_and_leaks_nothing) {
  vh_status (*const attempts[])(void *) = {try_fuse, try_mesh, try_reserve, try_create};
  vh_context *limited = open_limited(context);
  size_t held = info_of(limited).bytes_in_use;
  for (size_t i = 0; i < COUNT_OF(attempts); i++) {
    scenario("attempt %zu", i);
    pair p = pair_open(limited, (vh_grid_options){.capacity = 1, .depth_only = i != 1});
    pair_fuse(&p, &p.frames[0]);
    if (attempts[i] == try_fuse) { /* sees enough to need growth */
      p.frames[1].camera.fx /= 2, p.frames[1].camera.fy /= 2;
    }
    CHECK_TRUE(squeeze(limited, attempts[i], pair_check, &p) > 5);
    step("afterwards");
    if (attempts[i] == try_fuse) OK(vh_grid_fuse(p.expected, &p.frames[1]));
    pair_fuse(&p, &p.frames[0]);
    vh_mesh *mesh = extract(p.expected, 1);
    check_mesh_equals(limited, p.grid, 1, mesh);
    vh_mesh_destroy(mesh);
    pair_close(&p);
    CHECK_EQUAL(info_of(limited).bytes_in_use, held);
  }
  vh_context_destroy(limited);
}

TEST_CUDA(grid, a_pose_that_the_host_must_read_is_refused_on_the_device) {
  const double identity[16] = {1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1, 0, 0, 0, 0, 1};
  stage s = {.context = context, .where = ON_DEVICE};
  const double *placed = stage_in(&s, identity, sizeof identity, 8);
  for (size_t budget = 0; budget <= 1 << 20; budget += 1 << 20) {
    vh_grid *grid = open_grid(context, VOXEL_M, (vh_grid_options){.memory_budget_bytes = budget});
    vh_tracker *tracker = NULL;
    INVALID(vh_grid_check_pose(grid, placed));
    CHECK_MESSAGE("host memory");
    INVALID(vh_grid_merge(grid, grid, placed));
    INVALID(vh_tracker_create(grid, &(vh_tracker_options){sizeof(vh_tracker_options), placed},
                              &tracker));
    vh_grid_destroy(grid);
  }
  stage_free(&s);
}
