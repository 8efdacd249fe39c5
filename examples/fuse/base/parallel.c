#include "system.h"

typedef struct trial {
  bool (*holds)(void *argument, size_t index);
  void *argument;
  size_t next, count;
  bool has_failed;
} trial;

static void try_indices(crew *team, void *argument) {
  trial *shared = argument;
  crew_lock(team);
  while (!shared->has_failed && shared->next < shared->count) {
    const size_t index = shared->next++;
    crew_unlock(team);
    const bool held = shared->holds(shared->argument, index);
    crew_lock(team);
    shared->has_failed |= !held || caught_signal();
  }
  crew_unlock(team);
}

bool holds_for_all(size_t count, int threads, bool (*holds)(void *argument, size_t index),
                   void *argument) {
  trial shared = {holds, argument, 0, count, false};
  crew *team = crew_start(count < (size_t)threads ? (int)count : threads, try_indices, &shared);
  if (team) crew_join(team);
  return team && !shared.has_failed;
}
