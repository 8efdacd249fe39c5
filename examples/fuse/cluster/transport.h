/* All that the program asks of MPI. It is a module of its own, which is loaded only under a
 * launcher: a lone process then neither needs libmpi nor spends time on it. MPI's own errors end
 * the job, as is its default. */
#ifndef FUSE_CLUSTER_TRANSPORT_H
#define FUSE_CLUSTER_TRANSPORT_H

#include <stdbool.h>
#include <stdint.h>

#define NOBODY (-1)
#define PARCEL_SENT (-1)

typedef struct transport {
  void (*start)(int *rank, int *count);
  void (*finish)(void);
  void (*abort)(int status);
  /** Gives every rank the `bytes` of each, in order of rank. */
  void (*gather)(const void *own, int bytes, void *all);
  /** Sends and receives at once, and returns the bytes received. Either rank may be NOBODY. It ends
   *  only once `to` has begun to receive, so messages never pile up. */
  int (*trade)(int to, const void *sent, int bytes, int from, void *received, int room);
  /** Parcels, which never mix with traded messages. One can be on its way out while one is awaited
   *  from any rank. `await_parcel` returns the bytes of that one, or PARCEL_SENT. */
  void (*send_parcel)(int to, const void *sent, int bytes);
  void (*expect_parcel)(void *received, int room);
  int (*await_parcel)(void);
  /** Sums over all ranks in place, while the caller goes on. One sum runs at a time. */
  void (*start_sum)(int64_t *values, int count);
  bool (*sum_is_done)(void);
} transport;

#define TRANSPORT_SYMBOL "voxhash_fuse_transport"

#endif
