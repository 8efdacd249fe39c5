/* The processes of one job, and how they talk. Without a launcher there is one, and all of this
 * works without MPI.
 *
 * A function that is marked "together" must be called by every rank, in the same order. So a rank
 * that fails goes on to the next all_succeeded, where all ranks learn of it and stop. */
#ifndef FUSE_CLUSTER_RANKS_H
#define FUSE_CLUSTER_RANKS_H

#include "base/failure.h"
#include "transport.h"

#include <stddef.h>

/** Starts MPI if a launcher started several processes. On failure, only the first of them is left
 *  as rank 0, so that one reports it. */
bool join_ranks(failure *why);
void leave_ranks(void);

int own_rank(void);
int rank_count(void);

/** The ranks that this one sends to and hears from in round 1 to rank_count() - 1 of an exchange.
 */
int rank_ahead(int round);
int rank_behind(int round);

/** How the ranks of this machine share it. */
typedef struct machine_share {
  int sharers;  /**< how many they are */
  int place;    /**< of this rank among them, from 0 */
  int threads;  /**< its share of the cores that it may use */
  int unusable; /**< cores that none of them may use */
} machine_share;

machine_share own_share(void);

/** Zeroed memory for bookkeeping. If there is none, it ends the job with a message. */
void *must_allocate(size_t count, size_t bytes_each);

/** Together. If `ok` is false anywhere, all ranks get false and the lowest such rank's message. */
bool all_succeeded(bool ok, failure *why);

/** Together: each value becomes its sum over the ranks. */
void sum_over_ranks(int64_t *values, int count);

/** Together: each value becomes the greatest of the ranks'. */
void greatest_over_ranks(double *values, int count);

/** Together: every rank's array, end to end, for the caller to free. They may differ in length. */
void *gather_from_ranks(const void *own, size_t count, size_t bytes_each, size_t *total_count);

/** One message each way, as transport.trade, of less than 2 GiB. */
size_t trade(int to, const void *sent, size_t bytes, int from, void *received, size_t room);

/** The same for arrays of any length. Returns what was received, for the caller to free. */
void *trade_arrays(int to, const void *sent, size_t bytes, int from, size_t *received_bytes);

/** As those of the transport, for less than 2 GiB. */
void send_parcel(int to, const void *sent, size_t bytes);
void expect_parcel(void *received, size_t room);
int await_parcel(void);

/** What this rank has sent through these calls. */
uint64_t bytes_sent(void);

/* ---- The roll call: sums of how the ranks are doing, which holds none of them up ---- */

typedef struct roll {
  int64_t frames, finished, failed, interrupted;
} roll;

/** Offers this rank's state, and returns the latest sums, which lag a little. Every rank must go on
 *  answering until they say that all have finished. A finished rank sleeps a moment in each call.
 */
roll answer_roll_call(roll own);

#endif
