/* The blocks in one view, in a table that is read with one load and no probing.
 *
 * A block has one line, and line and tag together hold 16 bits of each of its coordinates, which
 * tells apart all that a ray can reach. A line that two blocks want sends its readers to the map.
 */
#ifndef VH_KERNELS_RAYCAST_DIRECTORY_H
#define VH_KERNELS_RAYCAST_DIRECTORY_H

#include <voxhash/detail/table.h>

#define VH_DIRECTORY_BITS 16
#define VH_DIRECTORY_LINES (1u << VH_DIRECTORY_BITS)
#define VH_CONTESTED 0xfffffffeu /* in place of an index */

typedef struct vh_address {
  uint32_t line, tag;
} vh_address;

/* Of the block that holds a voxel. The blocks of a line form a lattice, and these factors put its
 * points 43 blocks apart or more. */
VH_INLINE vh_address vh_address_of(int32_t x, int32_t y, int32_t z) {
  const uint32_t row = (uint32_t)y / 8, layer = (uint32_t)z / 8;
  const uint32_t line = ((uint32_t)x + 8 * 25232 * row + 8 * 64365 * layer) / 8;
  vh_address address = {line % VH_DIRECTORY_LINES, row + (layer << 16)};
  return address;
}

/* Lines start as VH_EMPTY_SLOT. Each block may be entered once. */
VH_INLINE void vh_directory_enter(uint64_t *lines, vh_address address, uint32_t index) {
  uint64_t *line = &lines[address.line];
  if (vh_atomic_cas64(line, VH_EMPTY_SLOT, vh_slot(address.tag, index)) != VH_EMPTY_SLOT)
    vh_atomic_store64(line, vh_slot(VH_NONE, VH_CONTESTED));
}

VH_INLINE bool vh_line_is_contested(uint64_t line) { return (uint32_t)line == VH_CONTESTED; }

/* From a line that is not contested: the index of the block with this tag, or -1. */
VH_INLINE int32_t vh_line_block(uint64_t line, uint32_t tag) {
  return vh_slot_tag(line) == tag ? (int32_t)(uint32_t)line : -1;
}

#endif
