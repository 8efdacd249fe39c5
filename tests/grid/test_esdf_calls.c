/* The distance field's calls: slices, arrays in any place, graphs, bad input and failures. */
#include "distances.h"
#include "support/device.h"
#include "support/ledger.h"

static field three_specks(vh_context *context) {
  vh_grid *grid = open_grid(context, FIELD_VOXEL_M, (vh_grid_options){.capacity = 4});
  add_speck(grid, 0, 0, 0), add_speck(grid, 9, -5, 4), add_speck(grid, -6, 2, 11);
  const field f = field_open(grid, 12, 1);
  OK(vh_esdf_update(f.esdf));
  return f;
}

static void field_close(const field *f) { vh_grid_destroy(f->grid), vh_esdf_destroy(f->esdf); }

enum { COLUMNS = 37, ROWS = 21, LAYERS = 3, CELLS = COLUMNS * ROWS };

/* Askew to every axis, in steps that floats hold exactly. */
static const vh_slice askew = {sizeof askew,
                               COLUMNS,
                               ROWS,
                               {-0x1p-1, -0x3p-3, 0},
                               {0x1p-5, 0x1p-8, 0x1p-8},
                               {-0x1p-8, 0x1p-5, 0x1p-7},
                               LAYERS,
                               {0, 0x1p-6, 0x1p-3}};

typedef struct readings {
  const vh_esdf *esdf;
  const float *points;
  float *distances, *gradients;
  vh_slice slice;
} readings;

static void read_both(void *argument) {
  const readings *r = argument;
  OK(vh_esdf_query(r->esdf, r->points, (size_t)LAYERS * CELLS, r->distances, r->gradients));
  OK(vh_esdf_slice(r->esdf, &r->slice));
}

static void check_least_of_layers(stage *s, const readings *r) {
  const float *distances = stage_read(s, r->distances), *gradients = stage_read(s, r->gradients);
  const float *least = stage_read(s, r->slice.distances_m),
              *slopes = stage_read(s, r->slice.gradients);
  size_t above = 0;
  for (size_t pixel = 0; pixel < CELLS; pixel++) {
    size_t best = pixel;
    for (size_t i = pixel; i < (size_t)VH_MAX(r->slice.layers, 1) * CELLS; i += CELLS)
      if (distances[i] < distances[best]) best = i;
    CHECK_TRUE(least[pixel] == distances[best]);
    CHECK_ROWS("gradients", slopes + 3 * pixel, gradients + 3 * best, 3, sizeof(float));
    above += best != pixel;
  }
  CHECK_TRUE(!r->slice.layers || (above > 50 && above < CELLS - 50));
}

TEST_BOTH(esdf, a_slice_is_the_least_of_its_layers_queries_also_in_a_graph) {
  const field f = three_specks(context);
  static float points[LAYERS * CELLS][3];
  for (int i = 0; i < LAYERS * CELLS; i++) {
    const int u = i % COLUMNS, v = i / COLUMNS % ROWS, layer = i / CELLS;
    for (int a = 0; a < 3; a++)
      points[i][a] = (float)(askew.origin_m[a] + u * askew.column_step_m[a] +
                             v * askew.row_step_m[a] + layer * askew.layer_step_m[a]);
  }
  for (placement where = ON_HOST; where < PLACEMENTS; where++) {
    step("%s", placement_names[where]);
    stage s = {.context = context, .where = where};
    readings r = {f.esdf, stage_in(&s, points, sizeof points, 4),
                  stage_out(&s, sizeof points / 3, 4), stage_out(&s, sizeof points, 4), askew};
    r.slice.distances_m = stage_out(&s, CELLS * sizeof(float), 4);
    r.slice.gradients = stage_out(&s, CELLS * sizeof(float[3]), 4);
    if (where == SHIFTED) r.slice.layers = 0;
    if (where == ON_DEVICE) {
      recording graph = record(context, read_both, &r);
      replay(&graph);
      recording_free(&graph);
    } else {
      read_both(&r);
    }
    check_least_of_layers(&s, &r);
    stage_free(&s);
  }
  field_close(&f);
}

TEST_BOTH(esdf, answers_any_point_and_outlives_its_grid) {
  field f = three_specks(context);
  const field unused = field_open(f.grid, 3, 0);
  vh_grid_destroy(f.grid);
  vec gradient;
  CHECK_TRUE(field_at(&unused, (vec){0}, NULL) == 3 * FIELD_VOXEL_M);
  CHECK_TRUE(field_at(&f, (vec){FIELD_VOXEL_M / 2, FIELD_VOXEL_M / 2, -0.25}, NULL) ==
             8.5 * FIELD_VOXEL_M);
  const double far[] = {9, -1e7, 0x1p26, 3e38}, none[] = {NAN, INFINITY, -INFINITY};
  for (size_t i = 0; i < COUNT_OF(far); i++)
    CHECK_TRUE(field_at(&f, (vec){0, far[i], 0}, &gradient) == 12 * FIELD_VOXEL_M &&
               !length(gradient));
  for (size_t i = 0; i < COUNT_OF(none); i++)
    CHECK_TRUE(isnan(field_at(&f, (vec){1e30, 0, none[i]}, &gradient)) && isnan(gradient.x));
  OK(vh_esdf_query(f.esdf, NULL, 0, NULL, NULL));
  vh_esdf_destroy(f.esdf), vh_esdf_destroy(unused.esdf), vh_esdf_destroy(NULL);
}

#define REFUSED_SLICE(member, value, word)                                                         \
  slice = askew, slice.member = (value), INVALID(vh_esdf_slice(f.esdf, &slice)), CHECK_MESSAGE(word)

TEST_CPU(esdf, refuses_bad_arguments_by_name) {
  const field f = three_specks(context);
  vh_esdf *made = f.esdf;
  const double ranges[] = {0, -1, NAN, INFINITY, 0.9 * FIELD_VOXEL_M, 240.1 * FIELD_VOXEL_M};
  for (size_t i = 0; i < COUNT_OF(ranges); i++) {
    INVALID(vh_esdf_create(f.grid, ranges[i], NULL, &made));
    CHECK_MESSAGE("0.03125 to 7.5");
    CHECK_TRUE(!made);
  }
  INVALID(vh_esdf_create(f.grid, 1, &(vh_esdf_options){sizeof(vh_esdf_options), 65536}, &made));
  CHECK_MESSAGE("min_views");
  INVALID(vh_esdf_create(f.grid, 1, &(vh_esdf_options){0}, &made));
  INVALID(vh_esdf_create(NULL, 1, NULL, &made));
  INVALID(vh_esdf_create(f.grid, 1, NULL, NULL));
  INVALID(vh_esdf_update(NULL));
  INVALID(vh_esdf_query(NULL, NULL, 0, NULL, NULL));
  INVALID(vh_esdf_query(f.esdf, NULL, 1, NULL, NULL));
  INVALID(vh_esdf_query(f.esdf, (float[3]){0}, SIZE_MAX, NULL, NULL));
  INVALID(vh_esdf_get_stats(f.esdf, NULL));
  INVALID(vh_esdf_slice(f.esdf, NULL));
  vh_slice slice;
  REFUSED_SLICE(width, 0, "width");
  REFUSED_SLICE(height, VH_MAX_IMAGE_SIDE + 1, "height");
  REFUSED_SLICE(layers, -1, "layers");
  REFUSED_SLICE(origin_m[1], NAN, "origin_m");
  REFUSED_SLICE(row_step_m[2], INFINITY, "row_step_m");
  INVALID(vh_esdf_slice(f.esdf, &(vh_slice){sizeof(vh_slice), 2, 1}));
  CHECK_MESSAGE("column_step_m");
  field_close(&f);
}

TEST_BOTH(esdf, a_failed_update_shows_the_old_field_and_the_next_makes_up_for_it) {
  ledger *l = ledger_open(info_of(context).device);
  vh_context *own = open_context(ledger_options(l));
  const vec gone = {FIELD_VOXEL_M / 2, FIELD_VOXEL_M / 2, FIELD_VOXEL_M / 2};
  rng r = {3};
  vh_status status = VH_ERROR_OUT_OF_MEMORY;
  size_t n = 1;
  for (; status != VH_OK; n++) {
    step("refusing request %zu and all after it", n);
    const field f = three_specks(own);
    const uint64_t before = field_digest(&f);
    OK(vh_grid_erase_blocks(f.grid, (int32_t[]){0, 0, 0}, 1));
    for (int32_t i = 1; i <= 12; i++) add_speck(f.grid, 9 - 16 * (i % 4), -5, 5 + 12 * i);
    add_speck(f.grid, 9, -4, 4);
    l->first_refused = l->requests + n, l->last_refused = SIZE_MAX;
    status = vh_esdf_update(f.esdf);
    l->last_refused = 0;
    if (status != VH_OK) {
      CHECK_STATUS(status, VH_ERROR_OUT_OF_MEMORY);
      CHECK_TRUE(field_digest(&f) == before);
      if (n % 2)
        OK(vh_grid_erase_box(f.grid, (double[]){-9, -9, 3}, (double[]){9, 9, 9}, VH_SIDE_INSIDE));
      OK(vh_esdf_update(f.esdf));
    }
    CHECK_TRUE(field_at(&f, gone, NULL) > 10 * FIELD_VOXEL_M);
    check_against_brute_force(&f, 2000, &r);
    field_close(&f);
  }
  CHECK(n > 10, "the update made only %zu requests", n);
  vh_context_destroy(own);
  ledger_close(l);
}
