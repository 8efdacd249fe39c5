#include "pair.h"

static vh_frame frame_of_place(int number, size_t percent_missing) {
  const scene s = ball_and_wall((vec){5.12 * number, 0, 0});
  const sensor with = {centred_camera(WIDTH, HEIGHT, 60), .percent_missing = percent_missing};
  return render(&s, &with, looking_at(s.centre, (vec){0.1, 0.2, -0.8}), 1);
}

pair pair_open(vh_context *context, vh_grid_options options) {
  vh_context *cpu = open_cpu(1);
  pair p = {context,
            open_grid(context, VOXEL_M, options),
            open_grid(cpu, VOXEL_M, (vh_grid_options){.depth_only = options.depth_only}),
            {frame_of_place(0, 0), frame_of_place(1, 0)},
            frame_of_place(0, 100)};
  vh_context_destroy(cpu);
  return p;
}

void pair_check(void *subject) {
  const pair *p = subject;
  check_same_blocks(p->grid, p->expected);
}

void pair_fuse(pair *p, const vh_frame *frame) {
  OK(vh_grid_fuse(p->grid, frame));
  OK(vh_grid_fuse(p->expected, frame));
  OK(vh_context_wait(p->context));
  pair_check(p);
}

void pair_close(pair *p) {
  vh_grid_destroy(p->grid), vh_grid_destroy(p->expected);
  frame_free(&p->frames[0]), frame_free(&p->frames[1]), frame_free(&p->blank);
}
