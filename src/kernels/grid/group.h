/* Marking and integrating a batch of shots, which is how all but one plain frame go in or out. Each
 * block is listed once, with a bit for each shot that may reach it.
 *
 * The shots share no lattice, so a new block cannot claim a slot by its position. It waits in a
 * small set of its own, and enters the table only once the whole batch is known to fit.
 *
 * Converted pixels take room, so shots are integrated in groups. A block takes a group's shots in
 * order while its voxels are at hand. */
#ifndef VH_KERNELS_GRID_GROUP_H
#define VH_KERNELS_GRID_GROUP_H

#include "blocks.h"
#include "fuse.h"

#define VH_SHOT_WORDS (VH_MAX_BATCH_FRAMES / 32) /* no group has bits in two of them */

typedef struct vh_posed_shot {
  vh_shot shot;
  const double *pose;                            /* NULL once the shot has its view */
  const uint32_t *gate;                          /* for a pose on the device; see vh_read_pose */
  const struct vh_channel_image *channel_images; /* the caller's, on the host */
  size_t channel_image_count;
} vh_posed_shot;

/* The view of a shot whose pose may still be on the device. Returns false if it has none. */
VH_INLINE bool vh_view_of_shot(const vh_posed_shot *posed, vh_view *view) {
  if (posed->pose) return !vh_read_pose(&posed->shot.optics, posed->pose, posed->gate, view);
  *view = posed->shot.view;
  return true;
}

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

VH_INLINE bool vh_shot_keeps_pixels(const vh_fusion *job, const vh_shot *shot) {
  return job->round != VH_ROUND_AHEAD && !shot->shares_pixels;
}

/* ---- Mark ---- */

/* Exact, and never 0. */
VH_INLINE uint64_t vh_name_of(vh_key key) { return vh_block_code(key.low) | 1ull << 63; }

VH_INLINE vh_key vh_key_of_name(uint64_t name) {
  vh_key key = vh_key_zero();
  vh_key_of_code(name, key.low);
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
    if (!seen) seen = vh_atomic_cas64(&job->waiting[slot], 0, name);
    if (!seen) vh_list_block(job, VH_NONE, VH_NEW_BLOCK | slot, code);
    if (!seen || seen == name) return slot;
    if (vh_atomic_load(&job->state->fresh) > job->map.capacity - job->map.state->size)
      return VH_NONE;
  }
}

/* `block` is as in a vh_visit. */
VH_INLINE uint32_t *vh_shots_reaching(const vh_fusion *job, uint32_t block) {
  const size_t row = block & VH_NEW_BLOCK ? job->map.capacity + (block & ~VH_NEW_BLOCK) : block;
  return job->reaching + row * VH_SHOT_WORDS;
}

/* Lists a block, once for the batch, and returns it as a vh_visit has it. Returns VH_NONE if it is
 * absent and may not be new, or if the batch is lost. */
VH_INLINE uint32_t vh_list_key(const vh_fusion *job, vh_key key, bool may_be_new) {
  const uint32_t index = (uint32_t)vh_table_find(&job->map.table, vh_block_shape(), key);
  if (index == VH_NONE) /* which the flag leaves as it is */
    return VH_NEW_BLOCK | (may_be_new ? vh_enlist(job, vh_name_of(key)) : VH_NONE);
  if (!vh_atomic_exchange(&job->is_listed[index], 1)) vh_list_block(job, index, index, 0);
  return index;
}

/* Lists a block for shot `number` of the group. Returns false if the batch is lost. */
VH_INLINE bool vh_gather_block(const vh_fusion *job, const vh_shot *shot, uint32_t number,
                               uint32_t position) {
  const bool adds = shot->action != VH_ACTION_REMOVE || job->lists_absent;
  const uint32_t block = vh_list_key(job, vh_lattice_key(&shot->view, position), adds);
  if (block == VH_NONE) return !adds;
  vh_bit_set(vh_shots_reaching(job, block), job->first_shot + number);
  return true;
}

/* ---- Integrate ---- */

VH_INLINE vh_plan vh_plan_group(const vh_fusion *job) {
  vh_plan plan = vh_plan_of(job, job->state->group_fault);
  if (job->round == VH_ROUND_LATER) plan.visits = job->state->batch_visits;
  return plan;
}

/* Run by one thread, once all have their plan. */
VH_INLINE void vh_close_group(const vh_fusion *job, vh_plan plan) {
  if (job->round == VH_ROUND_LATER) {
    vh_reset_counts(job->state);
    return;
  }
  job->state->pose_fault = job->state->group_fault;
  job->state->group_fault = VH_POSE_GOOD;
  vh_close_frame(job, plan);
}

/* What a group has to do with a listed block. */
typedef struct vh_errand {
  uint64_t name;  /* 0 if there is nothing to do */
  uint32_t index; /* VH_NONE for a new block */
  uint32_t shots; /* a bit for each of the group's */
} vh_errand;

/* Also clears what marking wrote for this group, or for all of them if the batch is refused. */
VH_INLINE vh_errand vh_take_errand(const vh_fusion *job, uint32_t number, bool refused) {
  const vh_visit visit = job->visits[number];
  uint32_t *words = vh_shots_reaching(job, visit.block), *word = words + job->first_shot / 32;
  vh_errand errand = {0, visit.position, *word >> job->first_shot % 32 & vh_below(job->shot_count)};
  if (errand.index == VH_NONE) {
    errand.name = job->waiting[visit.block & ~VH_NEW_BLOCK];
    job->waiting[visit.block & ~VH_NEW_BLOCK] = 0;
  } else if (errand.shots || job->round == VH_ROUND_FIRST) {
    const vh_key key = vh_key_load(vh_block_shape(), job->map.table.keys, errand.index);
    errand.name = errand.shots ? vh_name_of(key) : 0;
    job->is_listed[errand.index] = 0;
  }
  if (errand.shots) *word ^= errand.shots << job->first_shot % 32;
  for (int i = 0; i < VH_SHOT_WORDS && refused; i++) words[i] = 0;
  errand.name = refused ? 0 : errand.name;
  return errand;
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

/* Notes the change, and enters a new block in the map under the index that it was given. */
VH_INLINE void vh_finish_errand(const vh_fusion *job, uint32_t number, vh_errand errand,
                                uint32_t index) {
  vh_bit_set(job->changed, index);
  if (errand.index != VH_NONE) return;
  job->visits[number].position = index;
  vh_adopt_block(job, vh_key_of_name(errand.name), index);
  vh_enter_block(&job->map.table, vh_key_of_name(errand.name), index);
}

/* The first voxel's centre in the block with this key. */
VH_INLINE vh_block_origin vh_origin_in_view(const vh_view *view, const int32_t *key) {
  return vh_origin_at(view, key[0] - view->corner[0], key[1] - view->corner[1],
                      key[2] - view->corner[2]);
}

#endif
