/* Applying frames to a grid that has channels, free space or a weight cap. All that can fail comes
 * before the frame's fusion, and the rest follows its verdict on the device. */
#include "frame.h"

/* One frame, the two shots of a move, or a batch whose order does not matter. */
static void apply_together(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count,
                           vh_layout *staging) {
  const vh_posed_shot *last = shots + count - 1;
  const bool samples = last->shot.action != VH_ACTION_TOUCH;
  vh_surveying sweep;
  if (samples) {
    sweep = vh_space_look(call, grid, last);
    vh_space_make_room(call, grid, &sweep);
  }
  vh_grid_apply_shots(call, grid, shots, count);
  vh_channels_clear_new(call, grid);
  if (!samples) return;
  for (size_t i = 0; i < count; i++) vh_channels_take_shot(call, grid, &shots[i], staging);
  vh_cap_weights(call, grid);
  if (last->shot.shares_pixels) {
    sweep = vh_space_look(call, grid, shots);
    vh_space_sweep(call, grid, &sweep);
    sweep = vh_space_look(call, grid, last);
  }
  vh_space_sweep(call, grid, &sweep);
}

void vh_grid_apply_extras(vh_call *call, vh_grid *grid, vh_posed_shot *shots, size_t count) {
  vh_layout staging = vh_channel_images_stage(call, grid, shots, count);
  const bool in_turn = grid->options.free_space || vh_is_capped(&grid->options);
  const size_t each = in_turn && !shots[count - 1].shot.shares_pixels ? 1 : count;
  for (size_t i = 0; i < count && vh_call_ok(call); i += each) {
    apply_together(call, grid, shots + i, each, &staging);
    if (!vh_call_ok(call) && each < count) vh_blame_frame(call->status, i);
  }
}
