/* The box of keys that the table alone identifies. No result may depend on where it is. */
#include "twin.h"

#include <voxhash/map_device.cuh>

enum { COUNT = 40000 };

/* Keys around `center`, of which every `stray`th is at the type's lowest corner instead. */
static void *keys_around(vh_shape shape, const int32_t *center, uint64_t first, size_t stray) {
  void *keys = key_range(shape, KEYS_NEAR, first, COUNT);
  for (size_t i = 0, dims = (size_t)shape.dims; i < COUNT * dims; i++)
    set_coordinate(shape, keys, i,
                   i / dims % stray ? get_coordinate(shape, keys, i) + center[i % dims]
                                    : -largest_coordinate(shape) - 1);
  return keys;
}

static size_t count_compact(const twin *t, const void *keys) {
  vh_map_view view;
  OK(vh_map_get_view(t->map, &view));
  size_t compact = 0;
  for (size_t i = 0; i < COUNT; i++) {
    const vh_key key = vh_key_load(t->model.shape, keys, i);
    compact += !(vh_probe_start(&view.table, t->model.shape, key).tag & VH_INEXACT);
  }
  return compact;
}

static void check_centered(twin *t, const void *keys, const char *when) {
  step("%s", when);
  CHECK_EQUAL(count_compact(t, keys), COUNT - COUNT / 10);
  twin_keys(t, VH_MAP_FIND, keys, COUNT);
  twin_verify(t);
}

TEST_BOTH(map, the_box_follows_the_keys) {
  static const int32_t here[4] = {10000001, -500000001, 77777, 3};
  static const int32_t there[4] = {-2000000000, 9, 2000000001, -123456};
  static const vh_shape shapes[] = {{3, 4}, {4, 8}};
  for (size_t i = 0; i < COUNT_OF(shapes); i++) {
    const vh_shape shape = shapes[i];
    scenario("int%dx%d", 8 * shape.width, shape.dims);
    void *one = keys_around(shape, here, 0, 10), *two = keys_around(shape, there, COUNT, 10);
    twin t = twin_create(context, options_for(shape, COUNT), ON_DEVICE);
    twin_keys(&t, VH_MAP_ACTIVATE, one, COUNT);
    CHECK_EQUAL(count_compact(&t, one), 0);
    twin_reserve(&t, (size_t)2 * COUNT);
    check_centered(&t, one, "after growing");

    twin_keys(&t, VH_MAP_ACTIVATE, two, COUNT);
    twin_keys(&t, VH_MAP_ERASE, one, COUNT);
    twin_compact(&t); /* views outlive this, so it must leave the box alone */
    CHECK_EQUAL(count_compact(&t, two), 0);
    twin_clone(&t, context);
    check_centered(&t, two, "in a clone");
    twin_save_and_load(&t);
    check_centered(&t, two, "after loading");
    twin_destroy(&t);

    t = twin_create(context, options_for(shape, COUNT - COUNT / 8), ON_DEVICE);
    twin_keys(&t, VH_MAP_ACTIVATE, one, COUNT);
    check_centered(&t, one, "after a first batch that did not fit");
    twin_destroy(&t);
    free(one), free(two);
  }
}

TEST_BOTH(map, any_center_gives_the_same_results) {
  static const int32_t centers[] = {1, -1025, INT32_MAX, INT32_MIN};
  static const vh_shape shapes[] = {{3, 4}, {3, 2}, {4, 8}};
  for (size_t i = 0; i < COUNT_OF(centers) * COUNT_OF(shapes); i++) {
    const vh_shape shape = shapes[i % COUNT_OF(shapes)];
    vh_map_options options = options_for(shape, 4000);
    for (int a = 0; a < shape.dims; a++) options.center[a] = centers[i / COUNT_OF(shapes)];
    scenario("int%dx%d around %d", 8 * shape.width, shape.dims, options.center[0]);
    twin t = twin_create(context, options, ON_DEVICE);
    for (key_family family = 0; family < KEYS_ANY; family++) {
      void *keys = key_range(shape, family, 0, 700);
      twin_keys(&t, VH_MAP_ACTIVATE, keys, 500);
      twin_apply(&t, VH_MAP_FIND_NEIGHBORS,
                 (vh_batch){.count = 700, .keys = keys, .offset_count = 27});
      free(keys);
    }
    twin_verify(&t);
    twin_destroy(&t);
  }
}
