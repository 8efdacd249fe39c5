/* Scans with free space, carving and channels. */
#include "clouds.h"
#include "dynamics/probes.h"
#include "support/device.h"

static const lidar sixteen = {16, 600, 0.01}, dense = {48, 600, 0.01};

static vec in_scan(const cloud *c, size_t i) { return vec_at(c->points[i], 0); }
static vec in_world(const cloud *c, vec point) { return pose_apply(c->from.m, point); }
static double off_street(vec p) { return street_distance((double[]){p.x, p.y, p.z}); }

static vh_grid *open_street(vh_context *context, vh_grid_options options) {
  options.depth_only = true, options.capacity = VH_MAX(options.capacity, 64);
  return open_grid(context, STREET_VOXEL_M, options);
}

static vh_scan within(const cloud *c, double range_m) {
  vh_scan scan = scan_of(c);
  scan.max_range_m = range_m;
  return scan;
}

static void fuse_within(vh_grid *grid, const cloud *c, double range_m) {
  const vh_scan scan = within(c, range_m);
  OK(vh_grid_fuse_scan(grid, &scan));
}

/* The share of free points, of those that are `along` the rays at least `least_m` long. */
static double share_free(const vh_grid *grid, const cloud *c, double least_m, double along_m) {
  float *points = allocate(c->count, sizeof(float[3]));
  size_t count = 0, open = 0;
  for (size_t i = 0; i < c->count; i++) {
    if (length(in_scan(c, i)) < least_m) continue;
    const vec p = in_world(c, add_scaled((vec){0}, along_m, unit(in_scan(c, i))));
    memcpy(points + 3 * count++, (float[]){(float)p.x, (float)p.y, (float)p.z}, sizeof(float[3]));
  }
  uint8_t *states = states_at(grid, points, count);
  for (size_t i = 0; i < count; i++) open += states[i] == VH_OCCUPANCY_FREE;
  free(points), free(states);
  CHECK_TRUE(count > 50);
  return (double)open / (double)count;
}

TEST_BOTH(scan_extras, free_space_lies_along_the_beams_and_nowhere_under_the_ground) {
  vh_context *cpu = open_cpu(1);
  cloud clouds[2] = {street_cloud(dense, 0), street_cloud(sixteen, 3)};
  const vh_grid_options options = {.free_space = true, .free_space_capacity = 1};
  vh_grid *grid = open_street(context, options), *want = open_street(cpu, options);
  fuse_within(grid, &clouds[0], 20);
  CHECK_TRUE(share_free(grid, &clouds[0], 0, 2) > 0.75 &&
             share_free(grid, &clouds[0], 14, 9) > 0.9);
  CHECK_TRUE(share_free(grid, &clouds[0], 30, 19) > 0.8 && !share_free(grid, &clouds[0], 30, 20.5));
  const vec eye = in_world(&clouds[0], (vec){0});
  for (int i = 0; i < 200; i++) {
    const vec around = {eye.x + 0.1 * i * cos(i), eye.y + 0.1 * i * sin(i), -1 - 0.01 * i};
    CHECK_EQUAL(state_at(grid, around), VH_OCCUPANCY_UNKNOWN);
    CHECK_EQUAL(state_at(grid, (vec){around.x, around.y, 4}) == VH_OCCUPANCY_FREE && i < 100,
                false);
  }
  fuse_within(grid, &clouds[1], 20);
  fuse_within(want, &clouds[1], 20), fuse_within(want, &clouds[0], 20);
  check_same_grid(grid, want);
  for (size_t i = 0; i < 2; i++) {
    const vh_scan scan = within(&clouds[i], 20);
    OK(vh_grid_remove_scan(grid, &scan));
    cloud_free(&clouds[i]);
  }
  OK(vh_grid_prune(grid));
  CHECK_TRUE(stats_of(grid).blocks == 0 && stats_of(grid).free_space_regions > 0);
  OK(vh_grid_decay(grid, 0.5)); /* takes the hits, which are all that is left */
  OK(vh_grid_prune(grid));
  CHECK_EQUAL(stats_of(grid).blocks + stats_of(grid).free_space_regions, 0);
  vh_grid_destroy(grid), vh_grid_destroy(want), vh_context_destroy(cpu);
}

/* Stops the beams that meet a ball. */
static void put_ball(cloud *c, vec centre, double radius_m) {
  for (size_t i = 0; i < c->count; i++) {
    const vec ray = unit(in_scan(c, i));
    const double along = dot(ray, centre);
    const double inside = radius_m * radius_m - dot(centre, centre) + along * along;
    if (along > 0 && inside > 0) cloud_set(c, i, add_scaled((vec){0}, along - sqrt(inside), ray));
  }
}

TEST_BOTH(scan_extras, an_obstacle_inside_the_least_range_is_unknown_and_not_free) {
  const vec ball = {2.5, 0, -0.3};
  for (int is_there = 0; is_there < 2; is_there++) {
    cloud c = street_cloud(dense, 0);
    if (is_there) put_ball(&c, ball, 0.06);
    vh_scan scan = within(&c, 10);
    scan.min_range_m = 3;
    vh_grid *grid = open_grid(context, 0.08, (vh_grid_options){.free_space = true, .capacity = 64});
    OK(vh_grid_fuse_scan(grid, &scan));
    CHECK_EQUAL(state_at(grid, in_world(&c, ball)),
                is_there ? VH_OCCUPANCY_UNKNOWN : VH_OCCUPANCY_FREE);
    vh_grid_destroy(grid), cloud_free(&c);
  }
}

static size_t count_vertices(vh_grid *grid, vec ball, size_t *on_ball) {
  vh_mesh *mesh = extract(grid, 1);
  size_t on_street = *on_ball = 0;
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const vec p = vec_at(mesh->positions, i);
    on_street += off_street(p) < 0.05, *on_ball += length(minus(p, ball)) < 0.3;
  }
  vh_mesh_destroy(mesh);
  return on_street;
}

TEST_BOTH(scan_extras, carving_takes_what_has_left_and_keeps_the_street) {
  const vec ball = {6, 0, -0.7};
  for (int is_dense = 0; is_dense < 2; is_dense++) {
    scenario("%s beams", is_dense ? "dense" : "sixteen");
    vh_grid *grids[2];
    for (int g = 0; g < 2; g++)
      grids[g] = open_grid(context, 0.1, (vh_grid_options){.depth_only = true, .carve = g});
    vec where = {0};
    for (int i = 0; i < 4; i++) {
      cloud c = street_cloud(is_dense ? dense : sixteen, -i);
      if (!i) put_ball(&c, ball, 0.25), where = in_world(&c, ball);
      for (size_t g = 0; g < 2; g++) fuse_within(grids[g], &c, 16);
      cloud_free(&c);
    }
    size_t on_ball[2], on_street[2];
    for (size_t g = 0; g < 2; g++) on_street[g] = count_vertices(grids[g], where, &on_ball[g]);
    CHECK(on_ball[0] > 5 && !on_ball[1], "the ball has %zu of %zu", on_ball[1], on_ball[0]);
    CHECK(on_street[1] > on_street[0] * 995 / 1000, "%zu of %zu stay", on_street[1], on_street[0]);
    vh_grid_destroy(grids[0]), vh_grid_destroy(grids[1]);
  }
}

/* ---- Channels ---- */

enum { GROUND = 1, RAISED = 17, VOID = 255 };

typedef struct point_record {
  float place[2];
  uint8_t label;
} point_record;

typedef struct painted_cloud {
  cloud points;
  point_record *records;
  vh_point_values values[2];
  vh_scan scan;
} painted_cloud;

static void paint_cloud(painted_cloud *p, int number, bool backward) {
  cloud forward = street_cloud(dense, number);
  p->points = cloud_create(forward.count), p->points.from = forward.from;
  p->records = allocate(forward.count, sizeof *p->records);
  for (size_t i = 0; i < forward.count; i++) {
    const size_t at = backward ? forward.count - 1 - i : i;
    const vec point = in_world(&forward, in_scan(&forward, i));
    cloud_set(&p->points, at, in_scan(&forward, i));
    /* Points that may tie in a voxel have the same vector. */
    p->records[at] =
        (point_record){{floorf((float)point.x * 5) / 5, floorf((float)point.y * 5) / 5},
                       i % 9 == 0       ? VOID
                       : point.z < 0.05 ? GROUND
                                        : RAISED};
  }
  p->values[0] = (vh_point_values){&p->records->label, VH_ELEMENT_UINT8, sizeof(point_record)};
  p->values[1] = (vh_point_values){p->records->place, VH_ELEMENT_FLOAT32, sizeof(point_record)};
  p->scan = within(&p->points, 15);
  p->scan.channel_values = p->values, p->scan.channel_value_count = 2;
  cloud_free(&forward);
}

static void check_painted(vh_grid *grid) {
  vh_mesh *mesh = extract(grid, 1);
  int32_t *labels = allocate(mesh->vertex_count, sizeof *labels);
  float *places = allocate(mesh->vertex_count, sizeof(float[2]));
  OK(vh_grid_mesh_channel(grid, mesh, SIZED(vh_channel_values, 0, labels)));
  OK(vh_grid_mesh_channel(grid, mesh, SIZED(vh_channel_values, 1, .features = places)));
  size_t right = 0;
  for (size_t i = 0; i < mesh->vertex_count; i++) {
    const vec p = vec_at(mesh->positions, i);
    right += labels[i] == (p.z < 0.05 ? GROUND : RAISED);
    CHECK_TRUE(hypot(places[2 * i] - p.x, places[2 * i + 1] - p.y) < 6 * STREET_VOXEL_M);
  }
  CHECK(right > mesh->vertex_count * 93 / 100, "%zu of %zu", right, mesh->vertex_count);
  free(labels), free(places), vh_mesh_destroy(mesh);
}

typedef struct replayed {
  vh_grid *grid;
  vh_scan scan;
} replayed;

static void fuse_replayed(void *subject) {
  OK(vh_grid_fuse_scan(((replayed *)subject)->grid, &((replayed *)subject)->scan));
}

TEST_BOTH(scan_extras, points_carry_labels_and_vectors_in_any_order_and_in_a_graph) {
  vh_context *cpu = open_cpu(1);
  const vh_channel channels[2] = {{VH_CHANNEL_LABELS, 20}, {VH_CHANNEL_FEATURES, 2, 2, 50}};
  vh_grid_options options = {.channels = channels, .channel_count = 2, .free_space = true};
  painted_cloud p[3];
  paint_cloud(&p[0], 0, false), paint_cloud(&p[1], 0, true), paint_cloud(&p[2], 2, false);
  vh_grid *want = open_street(cpu, options);
  vh_scan unpainted = p[2].scan; /* leaves the hits that removing the painted one does */
  unpainted.channel_values = NULL, unpainted.channel_value_count = 0;
  OK(vh_grid_fuse_scan(want, &unpainted));
  OK(vh_grid_remove_scan(want, &unpainted));
  OK(vh_grid_fuse_scan(want, &p[0].scan));
  check_painted(want);

  options.capacity = 1500, options.fixed_capacity = true, options.max_pixels = 1;
  options.max_points = (size_t)dense.beams * (size_t)dense.columns;
  stage s = {context, ON_DEVICE};
  replayed job = {open_street(context, options), scan_placed(&s, &p[1].points)};
  const point_record *records =
      stage_in(&s, p[1].records, p[1].points.count * sizeof *records, sizeof(float));
  p[1].values[0].data = &records->label, p[1].values[1].data = records->place;
  job.scan.channel_values = p[1].values, job.scan.channel_value_count = 2;
  job.scan.max_range_m = 15;
  OK(vh_grid_fuse_scan(job.grid, &p[2].scan));
  OK(vh_grid_remove_scan(job.grid, &p[2].scan));
  recording graph = record(context, fuse_replayed, &job);
  replay(&graph);
  check_same_grid(job.grid, want);

  p[0].values[0].type = VH_ELEMENT_FLOAT32;
  INVALID(vh_grid_fuse_scan(want, &p[0].scan));
  CHECK_MESSAGE("holds labels");
  recording_free(&graph), stage_free(&s);
  for (size_t i = 0; i < COUNT_OF(p); i++) cloud_free(&p[i].points), free(p[i].records);
  vh_grid_destroy(job.grid), vh_grid_destroy(want), vh_context_destroy(cpu);
}
