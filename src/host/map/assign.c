/* Giving each key of a batch the values at its first appearance. */
#include "map.h"

#define SEATS_IN_CACHE 5000000
#define MOST_ROUNDS 6

/* A GPU's atomics are far quicker on seats that stay in its cache. That pays for reading the batch
 * a few times over. */
static uint32_t seats_at_once(const vh_call *call, uint32_t capacity) {
  const uint32_t rounds = VH_DIV_UP(capacity, SEATS_IN_CACHE);
  const bool pays = call->context->device != VH_DEVICE_CPU && rounds <= MOST_ROUNDS;
  return pays ? VH_DIV_UP(capacity, rounds) : capacity;
}

static void hold_election(vh_call *call, const vh_map *map, vh_election election, uint32_t count,
                          const void *const *values) {
  vh_call_fill(call, election.seats, 0xff, election.seat_count * sizeof(uint32_t));
  vh_call_run(call, VH_PASS_stand, &election, count);
  for (int c = 1; c < map->column_count; c++) {
    if (!values[c - 1]) continue;
    election.rows = vh_rows_of(call, map->storage.columns[c].data, values[c - 1],
                               vh_column_bytes(&map->options, c));
    vh_call_run(call, VH_PASS_assign, &election,
                (size_t)election.seat_count << election.rows.group_bits);
  }
}

void vh_map_assign_values(vh_call *call, const vh_map *map, const vh_activation *job,
                          const void *const *values) {
  const uint32_t count = job->source.count, capacity = job->map.capacity;
  vh_election election = {.indices = (const int32_t *)job->indices,
                          .seats = job->links,
                          .seat_count = 2 * count,
                          .direct = capacity <= 2 * count,
                          .is_crowded = count > capacity};
  if (!election.direct) {
    hold_election(call, map, election, count, values);
    return;
  }
  const uint32_t most = seats_at_once(call, capacity);
  for (; election.first_index < capacity; election.first_index += most) {
    election.seat_count = VH_MIN(most, capacity - election.first_index);
    hold_election(call, map, election, count, values);
  }
}
