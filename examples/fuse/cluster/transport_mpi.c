#include "transport.h"

#include <mpi.h>
#include <stddef.h>

/* MPI never frees much of what it takes at its start, and at its end loses track of the rest. */
#ifdef __SANITIZE_ADDRESS__
#include <sanitizer/lsan_interface.h>
#define LEAK_CHECK(step) __lsan_##step()
#else
#define LEAK_CHECK(step) (void)0
#endif

enum { TRADE_TAG, PARCEL_TAG };
enum { OUTGOING, INCOMING };

static MPI_Request running_sum, parcels[2];

static void start(int *rank, int *count) {
  int provided = 0;
  LEAK_CHECK(disable);
  MPI_Init_thread(NULL, NULL, MPI_THREAD_FUNNELED, &provided);
  LEAK_CHECK(enable);
  parcels[OUTGOING] = parcels[INCOMING] = MPI_REQUEST_NULL;
  MPI_Comm_rank(MPI_COMM_WORLD, rank);
  MPI_Comm_size(MPI_COMM_WORLD, count);
}

static void finish(void) {
  LEAK_CHECK(do_leak_check);
  MPI_Finalize();
}

static void abort_job(int status) { MPI_Abort(MPI_COMM_WORLD, status); }

static void gather(const void *own, int bytes, void *all) {
  MPI_Allgather(own, bytes, MPI_BYTE, all, bytes, MPI_BYTE, MPI_COMM_WORLD);
}

static int peer(int rank) { return rank == NOBODY ? MPI_PROC_NULL : rank; }

static int trade(int to, const void *sent, int bytes, int from, void *received, int room) {
  MPI_Request sending;
  MPI_Status status;
  MPI_Issend(sent, bytes, MPI_BYTE, peer(to), TRADE_TAG, MPI_COMM_WORLD, &sending);
  MPI_Recv(received, room, MPI_BYTE, peer(from), TRADE_TAG, MPI_COMM_WORLD, &status);
  MPI_Wait(&sending, MPI_STATUS_IGNORE);
  MPI_Get_count(&status, MPI_BYTE, &bytes);
  return bytes;
}

static void send_parcel(int to, const void *sent, int bytes) {
  MPI_Issend(sent, bytes, MPI_BYTE, to, PARCEL_TAG, MPI_COMM_WORLD, &parcels[OUTGOING]);
}

static void expect_parcel(void *received, int room) {
  MPI_Irecv(received, room, MPI_BYTE, MPI_ANY_SOURCE, PARCEL_TAG, MPI_COMM_WORLD,
            &parcels[INCOMING]);
}

static int await_parcel(void) {
  int which = 0, bytes = PARCEL_SENT;
  MPI_Status status;
  MPI_Waitany(2, parcels, &which, &status);
  if (which == INCOMING) MPI_Get_count(&status, MPI_BYTE, &bytes);
  return bytes;
}

static void start_sum(int64_t *values, int count) {
  MPI_Iallreduce(MPI_IN_PLACE, values, count, MPI_INT64_T, MPI_SUM, MPI_COMM_WORLD, &running_sum);
}

static bool sum_is_done(void) {
  int done = 0;
  MPI_Test(&running_sum, &done, MPI_STATUS_IGNORE);
  return done;
}

const transport voxhash_fuse_transport = {start,     finish,      abort_job,     gather,
                                          trade,     send_parcel, expect_parcel, await_parcel,
                                          start_sum, sum_is_done};
