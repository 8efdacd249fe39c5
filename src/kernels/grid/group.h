/* Marking and integrating a group of frames together, which is how all but one plain frame go in or
 * out. Each block is listed once, with a bit for each shot that may reach it, and takes those shots
 * in order while its voxels are at hand.
 *
 * The shots share no lattice, so a new block cannot claim a slot by its position. It waits in a
 * small set of its own, and enters the table only once all is known to fit.
 *
 * A batch of several groups first scouts the later ones for new blocks. The first group's verdict
 * then holds for them all. */
#ifndef VH_KERNELS_GRID_GROUP_H
#define VH_KERNELS_GRID_GROUP_H

#include "blocks.h"
#include "fuse.h"

typedef struct vh_posed_shot {
  vh_shot shot;
  const double *pose;   /* NULL once the shot has its view */
  const uint32_t *gate; /* for a pose on the device; see vh_read_pose */
} vh_posed_shot;

typedef struct vh_staging {
  vh_grid_state *state;
  bool is_judged; /* the verdict is in */
  vh_posed_shot entries[VH_GROUP_SHOTS];
} vh_staging;

/* One shot: brings it to the device. */
VH_INLINE uint64_t vh_pass_stage(const vh_staging *job, size_t number) {
  vh_shot *shot = &job->state->shots[number];
  *shot = job->entries[number].shot;
  if (!job->entries[number].pose) return 0;
  const vh_optics optics = shot->optics;
  const vh_pose_fault fault =
      vh_read_pose(&optics, job->entries[number].pose, job->entries[number].gate, &shot->view);
  if (fault) shot->action = VH_ACTION_NONE;
  if (vh_pose_is_bad(fault) && !job->is_judged) vh_atomic_store(&job->state->group_fault, fault);
  return 0;
}

VH_INLINE bool vh_shot_is_marked(const vh_fusion *job, const vh_shot *shot) {
  return shot->action != VH_ACTION_NONE &&
         !(job->round == VH_ROUND_LATER && job->map.state->outcome.refused);
}

VH_INLINE bool vh_shot_keeps_pixels(const vh_fusion *job, const vh_shot *shot) {
  return job->round != VH_ROUND_SCOUT && !shot->shares_pixels;
}

/* ---- Mark ---- */

/* Exact, and never 0. */
VH_INLINE uint64_t vh_name_of(vh_key key) { return vh_block_code(key.low) | 1ull << 63; }

VH_INLINE vh_key vh_key_of_name(uint64_t name) {
  vh_key key = vh_key_zero();
  VH_UNROLL
  for (int a = 0; a < 3; a++)
    key.low[a] = (int32_t)(name >> 21 * a & vh_below(21)) - VH_BLOCK_KEY_LIMIT;
  return key;
}

/* A bijection: two rounds of a Feistel network. */
VH_INLINE uint64_t vh_code_of_name(uint64_t name) {
  const uint32_t low = (uint32_t)name ^ vh_mix((uint32_t)(name >> 32));
  return (uint64_t)((uint32_t)(name >> 32) ^ vh_mix(low)) << 32 | low;
}

VH_INLINE uint32_t vh_waiting_slots(uint32_t capacity) { return 2 * capacity; }

/* A refused frame may fill every slot of the table, and a refused group every slot of its set. All
 * must be listed, to be undone. */
VH_INLINE uint32_t vh_visit_room(const vh_table *table, uint32_t capacity) {
  return VH_MAX(16 * table->lines, capacity + vh_waiting_slots(capacity));
}

/* Returns the block's slot among those that wait, or VH_NONE once too many do. */
VH_INLINE uint32_t vh_enlist(const vh_fusion *job, uint64_t name) {
  const uint32_t slots = vh_waiting_slots(job->map.capacity);
  const uint64_t code = vh_code_of_name(name);
  for (uint32_t slot = vh_scale((uint32_t)(code >> 32), slots);; slot = (slot + 1) % slots) {
    uint64_t seen = vh_atomic_load64(&job->waiting[slot]);
    if (seen == name) return slot;
    if (vh_atomic_load(&job->state->fresh) > job->map.capacity - job->map.state->size)
      return VH_NONE;
    if (!seen) seen = vh_atomic_cas64(&job->waiting[slot], 0, name);
    if (!seen) vh_list_new_block(job, 0, slot, code);
    if (!seen || seen == name) return slot;
  }
}

/* Lists a block for shot `number`. Returns false if the group is lost. */
VH_INLINE bool vh_gather_block(const vh_fusion *job, const vh_view *view, uint32_t number,
                               uint32_t position) {
  const vh_key key = vh_lattice_key(view, position);
  const uint32_t index = (uint32_t)vh_table_find(&job->map.table, vh_block_shape(), key);
  const uint32_t bit = job->round == VH_ROUND_SCOUT ? 0 : 1u << number;
  if (index != VH_NONE) {
    if (bit && !vh_atomic_or(&job->is_listed[index], bit)) vh_list_block(job, 0, index);
  } else if (job->state->shots[number].action != VH_ACTION_REMOVE) {
    const uint32_t slot = vh_enlist(job, vh_name_of(key));
    if (slot == VH_NONE) return false;
    vh_atomic_or(&job->is_listed[job->map.capacity + slot], bit);
  }
  return true;
}

/* ---- Integrate ---- */

VH_INLINE vh_plan vh_plan_group(const vh_fusion *job) {
  return vh_plan_of(job, job->state->group_fault);
}

/* Run by one thread, once all have their plan. */
VH_INLINE void vh_close_group(const vh_fusion *job, vh_plan plan) {
  job->state->pose_fault = job->state->group_fault;
  job->state->group_fault = VH_POSE_GOOD;
  if (job->round == VH_ROUND_FIRST)
    vh_close_frame(job, plan);
  else
    vh_reset_counts(job->state);
}

VH_INLINE uint32_t *vh_shots_of(const vh_fusion *job, vh_visit visit) {
  return &job->is_listed[(visit.block & VH_NEW_BLOCK ? job->map.capacity : 0) +
                         (visit.block & ~VH_NEW_BLOCK)];
}

VH_INLINE vh_key vh_key_of_visit(const vh_fusion *job, vh_visit visit) {
  if (visit.block & VH_NEW_BLOCK) return vh_key_of_name(job->waiting[visit.block & ~VH_NEW_BLOCK]);
  return vh_key_load(vh_block_shape(), job->map.table.keys, visit.block);
}

/* The key is known to be absent, so it takes the first empty slot that its probe meets. */
VH_INLINE void vh_enter_block(const vh_table *table, vh_key key, uint32_t index) {
  vh_probe probe = vh_probe_start(table, vh_block_shape(), key);
  for (;; vh_probe_next(table, 4 * table->lines, &probe)) {
    const vh_bucket bucket = vh_bucket_load(table->slots, probe.bucket);
    for (uint32_t empty = vh_bucket_match(&bucket, VH_NONE); empty; empty &= empty - 1)
      if (vh_atomic_cas64(table->slots + 4 * (size_t)probe.bucket + vh_lowest_bit(empty),
                          VH_EMPTY_SLOT, vh_slot(probe.tag, index)) == VH_EMPTY_SLOT)
        return;
  }
}

/* Ends a visit: unlists the block and, if it is new and the group fits, enters it in the map. */
VH_INLINE void vh_settle_group_visit(const vh_fusion *job, vh_visit visit, vh_key key, bool refused,
                                     uint32_t index) {
  *vh_shots_of(job, visit) = 0;
  if (!refused) vh_bit_set(job->changed, index);
  if (!(visit.block & VH_NEW_BLOCK)) return;
  job->waiting[visit.block & ~VH_NEW_BLOCK] = 0;
  if (refused) return;
  vh_adopt_block(job, key, index);
  vh_enter_block(&job->map.table, key, index);
}

VH_INLINE vh_block_origin vh_origin_of_key(const vh_view *view, vh_key key) {
  uint32_t position = 0;
  VH_UNROLL
  for (int a = 0; a < 3; a++) position |= (uint32_t)(key.low[a] - view->corner[a]) << 10 * a;
  return vh_origin_of(view, position);
}

#endif
