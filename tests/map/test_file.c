/* Saving and loading. The random sequences cover round trips of every shape. */
#include "support/checksum.h"
#include "twin.h"

#include <signal.h>
#include <sys/resource.h>

/* The contents of fixtures/version1.vhm. It has holes, extreme keys and odd value sizes. */
static const int32_t sample_keys[6][3] = {{0, 0, 0}, {1, -2, 3}, {INT32_MIN, INT32_MAX, -1},
                                          {4, 4, 4}, {5, 5, 5},  {70000, 8, -9}};
static const void *const sample_values[] = {"abcdefghijklmnopqr",
                                            (const uint8_t[]){1, 2, 3, 4, 5, 6}};
static const int32_t sample_erased[] = {0, 3, 4};

static twin open_sample(vh_context *context) {
  vh_map_options options = options_for(INT32X3, 6);
  options.value_bytes[0] = 3, options.value_bytes[1] = 1;
  twin t = twin_create(context, options, ON_HOST);
  int32_t indices[6];
  bool is_new[6];
  vh_batch batch = {sizeof batch,    6, sample_keys, .values = sample_values, .indices = indices,
                    .is_new = is_new};
  OK(vh_map_apply(t.map, VH_MAP_INSERT, &batch));
  model_apply(&t.model, VH_MAP_INSERT, &batch, SIZE_MAX);
  twin_keys(&t, VH_MAP_ERASE_INDICES, sample_erased, COUNT_OF(sample_erased));
  return t;
}

static uint8_t *saved_bytes(const vh_map *map, size_t *bytes) {
  path file = temporary_path("saved.vhm");
  OK(vh_map_save(map, file.text));
  uint8_t *data = read_file(file.text, bytes);
  CHECK_EQUAL(remove(file.text), 0);
  return data;
}

static void check_file_holds(const char *name, const uint8_t *want, size_t want_bytes) {
  size_t bytes;
  uint8_t *got = read_file(name, &bytes);
  CHECK_EQUAL(bytes, want_bytes);
  CHECK_ROWS(name, got, want, bytes, 1);
  free(got);
}

static void check_load_options(twin *t, const char *name) {
  const size_t size = sizeof(vh_map_options);
  const vh_map_options mismatched[] = {{size, .dims = 2},
                                       {size, .key_type = VH_KEY_INT64},
                                       {size, .value_bytes = {3}},
                                       {size, .value_bytes = {3, 2}},
                                       {size, .value_bytes = {3, 1, 1}}};
  for (size_t i = 0; i < COUNT_OF(mismatched); i++) {
    step("mismatched options %zu", i);
    vh_map *map = NULL;
    INVALID(vh_map_load(t->context, name, &mismatched[i], &map));
    CHECK_TRUE(!map);
  }
  const size_t asked[] = {1, 500}, given[] = {6, 500};
  for (size_t i = 0; i < COUNT_OF(asked); i++) {
    step("a fixed capacity of %zu", asked[i]);
    vh_map_destroy(t->map);
    vh_map_options options = {size, .capacity = asked[i], .fixed_capacity = true, .max_batch = 9};
    OK(vh_map_load(t->context, name, &options, &t->map));
    t->options = fixed(t->options, 9);
    t->options.capacity = given[i];
    twin_verify(t);
    twin_verify_summaries(t);
  }
}

TEST_BOTH(file, the_version_1_fixture_opens) {
  twin t = open_sample(context);
  path fixture = beside_executable("fixtures/version1.vhm");
  size_t bytes;
  uint8_t *data = saved_bytes(t.map, &bytes);
  step("a change to the format needs a new version");
  check_file_holds(fixture.text, data, bytes);
  check_load_options(&t, fixture.text);
  step("new keys fill the holes");
  twin_range(&t, VH_MAP_INSERT, KEYS_NEAR, 0, 5);
  twin_verify(&t);
  free(data);
  twin_destroy(&t);
}

/* The lengths cross those at which the checksum folds, and at which threads share the work. */
TEST_BOTH(file, the_checksum_is_zlibs_at_any_length_and_covers_every_piece) {
  const size_t lengths[] = {1, 299, 300, 301, 445, 4800, 4801, 7105, 23233, 60000, 262145, 1040000};
  const int32_t keys[5][3] = {{1}, {2}, {3}, {4}, {5}};
  rng r = {7};
  for (size_t n = 0; n < COUNT_OF(lengths); n++) {
    step("values of %zu bytes", lengths[n]);
    const size_t count = n + 1 < COUNT_OF(lengths) ? 1 : 5, total = count * lengths[n];
    uint8_t *values = allocate(total, 1);
    for (size_t i = 0; i < total; i++) values[i] = (uint8_t)random_below(&r, 256);
    vh_map *map = NULL, *copy = NULL;
    OK(vh_map_create(
        context,
        &(vh_map_options){sizeof(vh_map_options), .capacity = count, .value_bytes = {lengths[n]}},
        &map));
    OK(vh_map_insert(map, keys, count, (const void *[]){values}, NULL, NULL));
    const path file = temporary_path("long.vhm");
    OK(vh_map_save(map, file.text));
    size_t length = 0;
    uint8_t *bytes = read_file(file.text, &length), stored[4];
    memcpy(stored, bytes + length - 4, 4);
    repair_checksum(bytes, length);
    CHECK_TRUE(!memcmp(stored, bytes + length - 4, 4));
    OK(vh_map_load(context, file.text, NULL, &copy));
    OK(vh_context_copy(context, memset(values, 0, total), vh_map_values(copy, 0), total));
    OK(vh_context_wait(context));
    CHECK_TRUE(!memcmp(values, bytes + length - 4 - total, total));
    vh_map_destroy(copy);
    for (size_t at = length - 5; at > 112; at -= VH_MIN(at, 250000)) {
      bytes[at] ^= 1;
      CHECK_STATUS(vh_map_deserialize(context, bytes, length, NULL, &copy), VH_ERROR_FORMAT);
      CHECK_MESSAGE("checksum");
      bytes[at] ^= 1;
    }
    vh_map_destroy(map), free(values), free(bytes), remove(file.text);
  }
}

TEST_CPU(file, bytes_depend_only_on_the_contents) {
  twin t = open_sample(context);
  size_t bytes;
  uint8_t *data = saved_bytes(t.map, &bytes);
  twin_range(&t, VH_MAP_INSERT, KEYS_WIDE, 0, 3000);
  twin_range(&t, VH_MAP_ERASE, KEYS_WIDE, 0, 3000);
  path file = temporary_path("again.vhm");
  write_file(file.text, "an older file", 13);
  OK(vh_map_save(t.map, file.text));
  check_file_holds(file.text, data, bytes);
  CHECK_EQUAL(remove(file.text), 0);
  free(data);
  twin_destroy(&t);
}

static void check_refused(vh_context *unused, const uint8_t *data, size_t bytes) {
  path file = temporary_path("damaged.vhm");
  write_file(file.text, data, bytes);
  vh_map *map = NULL;
  size_t peak = info_of(unused).peak_bytes;
  CHECK_STATUS(vh_map_load(unused, file.text, NULL, &map), VH_ERROR_FORMAT);
  CHECK_MESSAGE("damaged.vhm");
  CHECK_TRUE(!map);
  CHECK_EQUAL(info_of(unused).peak_bytes, peak);
  CHECK_EQUAL(remove(file.text), 0);
}

TEST_CPU(file, any_cut_or_damaged_byte_is_refused_before_allocating) {
  size_t bytes;
  uint8_t *data = read_file(beside_executable("fixtures/version1.vhm").text, &bytes);
  for (size_t i = 0; i < bytes; i++) {
    step("cut to %zu bytes", i);
    check_refused(context, data, i);
    for (int bit = 0; bit <= 8; bit++) {
      uint8_t flipped = (uint8_t)(bit < 8 ? 1 << bit : 0xff);
      step("byte %zu xor %#x", i, flipped);
      data[i] ^= flipped;
      check_refused(context, data, bytes);
      data[i] ^= flipped;
    }
  }
  step("a byte too many");
  uint8_t *longer = memcpy(allocate(bytes + 1, 1), data, bytes);
  check_refused(context, longer, bytes + 1);
  free(data), free(longer);
}

TEST_BOTH(file, nonsense_with_a_good_checksum_is_refused) {
  static const struct {
    const char *what;
    size_t offset, words;
    int32_t values[3];
  } edits[] = {{"a later version", 8, 1, {2}},
               {"seven coordinates", 12, 1, {7}},
               {"a wrong size", 20, 1, {4}},
               {"a billion rows", 24, 1, {VH_MAP_MAX_COUNT}},
               {"a key past the last row", 96, 1, {0x62}},
               {"a near key twice", 160, 3, {1, -2, 3}},
               {"a wide key twice", 112, 3, {70000, 8, -9}}};
  path file = temporary_path("edited.vhm");
  for (size_t i = 0; i < COUNT_OF(edits); i++) {
    step("%s", edits[i].what);
    size_t bytes;
    uint8_t *data = read_file(beside_executable("fixtures/version1.vhm").text, &bytes);
    memcpy(data + edits[i].offset, edits[i].values, 4 * edits[i].words);
    repair_checksum(data, bytes);
    write_file(file.text, data, bytes);
    vh_map *map = NULL;
    CHECK_STATUS(vh_map_load(context, file.text, NULL, &map), VH_ERROR_FORMAT);
    CHECK(!strstr(vh_last_error(), "checksum"), "%s", vh_last_error());
    free(data);
  }
  CHECK_EQUAL(remove(file.text), 0);
}

/* As on a full disk, the write fails part of the way through. */
static vh_status save_with_little_room(const vh_map *map, const char *name, size_t bytes) {
  struct rlimit usual;
  CHECK_TRUE(signal(SIGXFSZ, SIG_IGN) != SIG_ERR && !getrlimit(RLIMIT_FSIZE, &usual));
  CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &(struct rlimit){bytes, usual.rlim_max}), 0);
  vh_status status = vh_map_save(map, name);
  CHECK_EQUAL(setrlimit(RLIMIT_FSIZE, &usual), 0);
  return status;
}

TEST_CPU(file, a_failed_save_keeps_the_old_file) {
  twin t = open_sample(context);
  twin_range(&t, VH_MAP_INSERT, KEYS_NEAR, 0, 20000);
  size_t bytes;
  free(saved_bytes(t.map, &bytes));
  path file = temporary_path("kept.vhm");
  write_file(file.text, "old", 3);
  const size_t rooms[] = {0, bytes / 2, bytes - 1};
  for (size_t i = 0; i < COUNT_OF(rooms); i++) {
    step("room for %zu of %zu bytes", rooms[i], bytes);
    CHECK_STATUS(save_with_little_room(t.map, file.text, rooms[i]), VH_ERROR_IO);
    CHECK_MESSAGE("kept.vhm");
    check_file_holds(file.text, (const uint8_t *)"old", 3);
  }
  CHECK_EQUAL(remove(file.text), 0);

  step("paths that are no file");
  vh_map *map = NULL;
  path missing = temporary_path("missing/map.vhm"), folder = temporary_path(".");
  CHECK_STATUS(vh_map_save(t.map, missing.text), VH_ERROR_IO);
  CHECK_STATUS(vh_map_save(t.map, folder.text), VH_ERROR_IO);
  CHECK_STATUS(vh_map_load(context, missing.text, NULL, &map), VH_ERROR_IO);
  CHECK_MESSAGE(missing.text);
  CHECK_TRUE(vh_map_load(context, folder.text, NULL, &map) != VH_OK && !map);
  CHECK_STATUS(vh_map_load(context, "/dev/null", NULL, &map), VH_ERROR_IO);
  CHECK_MESSAGE("copy it to a file");
  twin_verify(&t);
  twin_destroy(&t);
}

/* int32 is the zero of its enum, so `dims` must count as stating it. */
TEST_CPU(file, wider_keys_than_stated_are_refused) {
  twin t = twin_create(context, options_for((vh_shape){3, 8}, 4), ON_HOST);
  const path name = temporary_path("wide.vhm");
  const vh_map_options narrow = {sizeof narrow, .dims = 3, .key_type = VH_KEY_INT32};
  vh_map *loaded = NULL;
  OK(vh_map_save(t.map, name.text));
  INVALID(vh_map_load(context, name.text, &narrow, &loaded));
  remove(name.text);
  twin_destroy(&t);
}
