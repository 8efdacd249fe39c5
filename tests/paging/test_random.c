/* Random calls on a grid with a budget and failing allocations, on an unlimited one on the CPU and,
 * on a GPU, on an unlimited one there. Each seed has its own options and its own choice of calls.
 *
 * VOXHASH_SEEDS=FIRST-LAST plays other seeds than the usual few.
 * On a CPU it also limits the process's memory, which OpenMP's runtime is not sure to survive. */
#include "player.h"

/* With teams of several sizes, OpenMP would start threads while the host has no memory. */
enum { ROUNDS = 40, THREADS = 2 };

typedef struct game {
  player players[3]; /* the first has the budget, and the second is on the CPU */
  size_t player_count, at;
  vh_channel channels[2];
  rng random;
  bool starves_host;
} game;

static bool one_in(game *g, size_t count) { return !random_below(&g->random, count); }

static vh_grid_options draw_options(game *g) {
  rng *r = &g->random;
  g->channels[0] = (vh_channel){VH_CHANNEL_LABELS, 4, 1 << random_below(r, 3)};
  g->channels[1] = (vh_channel){VH_CHANNEL_FEATURES, 3, 2 << random_below(r, 2), 3};
  vh_grid_options options = {.struct_size = sizeof options};
  options.truncation_voxels = one_in(g, 2) ? 4 : 2.5;
  options.depth_only = one_in(g, 3);
  options.capacity = 1 + random_below(r, 300);
  options.free_space = one_in(g, 10);
  options.carve = one_in(g, 10);
  options.max_weight = one_in(g, 5) ? 2 + (int)random_below(r, 6) : 0;
  options.channel_count = one_in(g, 3) ? 1 + random_below(r, 2) : 0;
  if (options.channel_count) options.channels = g->channels;
  options.memory_budget_bytes = (size_t)exp2(random_between(r, 19, one_in(g, 4) ? 23.5 : 21));
  return options;
}

static void open_game(game *g, vh_context *context, uint64_t seed) {
  *g = (game){.player_count = is_gpu(context) ? 3 : 2, .random = {seed}};
  vh_grid_options options = draw_options(g);
  const double voxel_size_m = random_between(&g->random, 0.09, 0.16);
  for (size_t n = 0; n < g->player_count; n++, options.memory_budget_bytes = 0) {
    player *p = &g->players[n];
    p->counted = ledger_open(n == 1 ? VH_DEVICE_CPU : info_of(context).device);
    vh_context_options counted = ledger_options(p->counted);
    counted.threads = n == 1 ? 1 : THREADS;
    p->context = open_context(counted), p->voxel_size_m = voxel_size_m, p->options = options;
    p->sees_indices = seed % 2;
    p->arrays.context =
        open_context((vh_context_options){.device = counted.device, .threads = counted.threads});
    adopt_grid(p, open_grid(p->context, voxel_size_m, options));
  }
}

static void close_game(game *g) {
  for (player *p = g->players; p < g->players + g->player_count; p++) {
    adopt_grid(p, NULL);
    OK(vh_context_wait(p->context));
    vh_context_destroy(p->context), vh_context_destroy(p->arrays.context);
    ledger_close(p->counted);
  }
}

static void check_same_grids(const game *g) {
  const vh_grid *want = g->players[1].grid;
  for (const player *p = g->players; p < g->players + g->player_count; p++) {
    if (p->grid == want) continue;
    CHECK_EQUAL(stats_of(p->grid).blocks, stats_of(want).blocks);
    CHECK_EQUAL(stats_of(p->grid).halvings, stats_of(want).halvings);
    if (file_digest(p->grid) == file_digest(want)) continue;
    check_same_voxels(p->grid, want); /* says more */
    CHECK(false, "the files differ");
  }
}

static vh_status take_turn(const game *g, player *p, const turn *t, uint64_t seed) {
  p->random.state = seed, p->at = g->at;
  p->seen = 0, p->may_pass_budget = false;
  stage *s = &p->arrays;
  s->where = (placement)draw(p, PLACEMENTS), s->random = p->random;
  const vh_status status = t->take(p);
  for (const staged_array *array = s->arrays; array < s->arrays + s->count; array++)
    if (array->mirror) see(p, stage_read(s, array->data), array->bytes);
  stage_free(s);
  p->refused_request = 0, p->host_is_full = false;
  return status;
}

/* A call that the first player is refused must have changed nothing, so the others skip it. */
static void play_turn(game *g, const turn *t) {
  player *first = g->players;
  const uint64_t seed = random_bits(&g->random);
  const size_t hardship = random_below(&g->random, 8);
  const size_t request = 1 + random_below(&g->random, hardship ? 40 : 4);
  if (hardship < 2) first->refused_request = request;
  first->host_is_full = hardship == 2 && g->starves_host;
  const vh_status status = take_turn(g, first, t, seed);
  if (status == VH_ERROR_BUDGET)
    CHECK_TRUE(named_budget() > first->options.memory_budget_bytes);
  else if (status != VH_ERROR_OUT_OF_MEMORY || hardship > 2)
    OK(status);
  if (status != VH_OK) {
    if (one_in(g, 3)) check_same_grids(g); /* not always, as it sends every block home */
    return;
  }
  for (player *p = first + 1; p < first + g->player_count; p++) OK(take_turn(g, p, t, seed));
  CHECK(first->seen == first[1].seen, "the grid with a budget gave other bytes");
  CHECK(first[g->player_count - 1].seen == first[1].seen, "the GPU gave other bytes");
}

static void play(vh_context *context, uint64_t seed) {
  game g;
  scenario("seed %zu", (size_t)seed);
  open_game(&g, context, seed);
  g.starves_host = getenv("VOXHASH_SEEDS") && !is_gpu(context);
  const uint64_t left_out =
      random_bits(&g.random) & (one_in(&g, 2) ? random_bits(&g.random) : ~0ull);
  /* One reading comes often, as those that follow changes need. */
  const turn *habit = &readings[random_below(&g.random, reading_count)];
  for (size_t round = 0; round < ROUNDS; round++) {
    size_t n = 0; /* fusing */
    if (!one_in(&g, 4)) do
        n = random_below(&g.random, edit_count + reading_count);
      while (n && left_out >> n & 1);
    const turn *t = n < edit_count ? &edits[n] : &readings[n - edit_count];
    if (t->may_renumber && g.players->sees_indices) continue;
    const size_t stride = random_below(&g.random, 5) + PLAYED_FRAMES - 2;
    if (one_in(&g, 3)) g.at = random_below(&g.random, PLAYED_FRAMES);
    for (size_t left = 1 + random_below(&g.random, t->most_repeats); left; left--) {
      step("round %zu, %s, %zu to go", round, t->name, left - 1);
      play_turn(&g, t);
      if (left > 1) g.at = (g.at + stride) % PLAYED_FRAMES;
    }
    step("after round %zu, %s", round, habit->name);
    if (one_in(&g, 2)) play_turn(&g, habit);
  }
  step("at the end");
  check_same_grids(&g);
  if (g.players->sees_indices) check_same_blocks(g.players[0].grid, g.players[1].grid);
  close_game(&g);
}

TEST_BOTH(paging, random_calls_and_failures_give_the_bytes_of_an_unlimited_grid) {
  const char *asked = getenv("VOXHASH_SEEDS");
  char *rest;
  const uint64_t first = strtoull(asked ? asked : "1-8", &rest, 10),
                 last = *rest ? strtoull(rest + 1, NULL, 10) : first;
  for (uint64_t seed = first; seed <= last; seed++) play(context, seed);
}
