/* Gives four keys their indices, erases one, and looks them all up again. */
#include <stdio.h>
#include <stdlib.h>
#include <voxhash/voxhash.h>

static void check(vh_status status) {
  if (status == VH_OK) return;
  fprintf(stderr, "%s\n", vh_last_error());
  exit(1);
}

int main(void) {
  vh_context *context;
  vh_map *map;
  check(vh_context_create(NULL, &context));  /* a GPU if one works, else the CPU */
  check(vh_map_create(context, NULL, &map)); /* keys of three int32, growing as needed */

  const int32_t keys[4][3] = {{1, 2, 3}, {-7, 0, 9}, {1, 2, 3}, {INT32_MAX, 0, INT32_MIN}};
  int32_t given[4], found[4];
  check(vh_map_activate(map, keys, 4, given, NULL));
  check(vh_map_erase(map, keys[1], 1, NULL));
  check(vh_map_find(map, keys, 4, found));
  for (int i = 0; i < 4; i++)
    printf("(%d, %d, %d): index %d, then %d\n", keys[i][0], keys[i][1], keys[i][2], given[i],
           found[i]);

  vh_map_destroy(map);
  vh_context_destroy(context);
  return 0;
}
