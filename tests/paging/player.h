/* Every call on a grid, as a turn that draws its own arguments. Players that draw the same numbers
 * make the same calls, and must see the same. */
#ifndef TESTS_PLAYER_H
#define TESTS_PLAYER_H

#include "duo.h"
#include "grid/viewer.h"

enum { PLAYED_FRAMES = 48 };

typedef struct player {
  vh_context *context; /* the grid's own */
  ledger *counted;     /* that context's memory */
  double voxel_size_m;
  vh_grid_options options;
  vh_grid *grid;
  vh_tracker *tracker;
  vh_esdf *field;
  size_t tracker_bytes;
  viewer screen;
  bool sees_indices; /* its game has no call that is free to give blocks other indices */

  /* The turn at hand */
  rng random;
  size_t at;     /* the frame of the walk where the camera is */
  stage arrays;  /* its outputs count as seen */
  uint64_t seen; /* a digest */
  bool may_pass_budget;
  size_t refused_request; /* of the call, counting from 1; 0 for none */
  bool host_is_full;
} player;

typedef struct turn {
  const char *name;
  vh_status (*take)(player *p);
  size_t most_repeats;
  bool may_renumber;
} turn;

extern const turn edits[], readings[];
extern const size_t edit_count, reading_count;

/* The turn's call, in which allocations may fail. The budget must hold throughout. */
#define PLAY(p, call) (begin_call(p), end_call(p, call))
void begin_call(player *p);
vh_status end_call(player *p, vh_status status);

/* Destroys the player's grid and what depends on it, and goes on with this one unless it is NULL.
 */
void adopt_grid(player *p, vh_grid *grid);

void see(player *p, const void *bytes, size_t count);

static inline size_t draw(player *p, size_t bound) { return random_below(&p->random, bound); }

/* An output of four-byte elements that is NULL now and then. */
void *draw_output(player *p, size_t count);

/* Part of a frame of the walk, in host memory, with images for some channels. */
vh_frame draw_frame(player *p, size_t number);
vh_raycast draw_view(player *p);

/* Near a surface that the camera sees. */
vec draw_point(player *p);

/* Such a point's block and others around it, each once. */
enum { DRAWN_KEYS = 27 };
void draw_keys(player *p, int32_t keys[DRAWN_KEYS][3]);

/* Another grid with the player's options, but not always its budget, that holds a frame. */
vh_grid *draw_grid(player *p);

/* Random labels below 5, which also serve as features. */
const uint8_t *channel_bytes(void);

#endif
