#include "ranks.h"

#include "base/console.h"
#include "base/system.h"
#include "launcher.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_MESSAGE_BYTES = 1 << 26 };

/* A process belongs to one job, as it does to one MPI_COMM_WORLD. */
static struct {
  const transport *mpi; /* NULL for a lone process */
  int rank, count;
  seat *seats;
  uint64_t bytes_sent;
  bool roll_is_running;
  roll running, latest;
} job = {.count = 1};

int own_rank(void) { return job.rank; }
int rank_count(void) { return job.count; }
int rank_ahead(int round) { return (job.rank + round) % job.count; }
int rank_behind(int round) { return rank_ahead(job.count - round); }
uint64_t bytes_sent(void) { return job.bytes_sent; }

void *must_allocate(size_t count, size_t bytes_each) {
  void *memory = calloc(count ? count : 1, bytes_each);
  if (memory) return memory;
  fprintf(stderr, "voxhash-fuse: out of memory (rank %d)\n", job.rank);
  if (job.mpi) job.mpi->abort(1);
  exit(1);
}

/* Of one small value from each rank. */
static void *gather_values(const void *own, size_t bytes) {
  void *all = must_allocate(job.count, bytes);
  if (job.mpi)
    job.mpi->gather(own, (int)bytes, all);
  else
    memcpy(all, own, bytes);
  return all;
}

static bool refuse_launch(launch told, const char *cause, failure *why) {
  job.rank = told.rank, job.count = 1;
  /* A launcher ends the job when one process fails, which could be before the first has spoken. */
  for (const double start = seconds_now();
       told.rank && !caught_signal() && seconds_now() < start + 2;)
    nap();
  return FAIL(why,
              "started as one of several processes, but %s; run it without the launcher, or set "
              "VOXHASH_MPI=0 if each process has a job of its own",
              cause);
}

bool join_ranks(failure *why) {
  const launch told = read_launch();
  if (told.count == 1) return true;
  catch_user_interrupt();
  failure cause;
  job.mpi = load_transport(&cause);
  if (!job.mpi) return refuse_launch(told, cause.text, why);
  job.mpi->start(&job.rank, &job.count);
  if (told.count ? job.count != told.count : job.rank != told.rank)
    return refuse_launch(told, "by a launcher that does not belong to this build's MPI", why);
  if (!job.rank) console_is_relayed(launcher_terminal_columns());
  const seat own = own_seat();
  job.seats = gather_values(&own, sizeof own);
  return true;
}

void leave_ranks(void) {
  free(job.seats);
  if (job.mpi) job.mpi->finish();
}

/* A core that several ranks may use counts for each of them in part. */
machine_share own_share(void) {
  if (!job.seats) return (machine_share){.sharers = 1, .threads = core_count()};
  const seat *own = &job.seats[job.rank];
  machine_share share = {.unusable = own->machine_cores};
  int users[MAX_CORES] = {0};
  for (int rank = 0; rank < job.count; rank++) {
    if (strcmp(job.seats[rank].host, own->host) != 0) continue;
    share.sharers++;
    share.place += rank < job.rank;
    for (int core = 0; core < MAX_CORES; core++)
      users[core] += job.seats[rank].cores[core / 8] >> core % 8 & 1;
  }
  double cores = 0;
  for (int core = 0; core < MAX_CORES; core++) {
    if (own->cores[core / 8] >> core % 8 & 1) cores += 1.0 / users[core];
    share.unusable -= users[core] > 0;
  }
  share.threads = cores < 1 ? 1 : (int)(cores + 0.5);
  return share;
}

bool all_succeeded(bool ok, failure *why) {
  if (job.count == 1) return ok;
  bool *oks = gather_values(&ok, sizeof ok);
  int first = 0;
  while (first < job.count && oks[first]) first++;
  free(oks);
  if (first == job.count) return true;
  size_t length = 0;
  char *text =
      gather_from_ranks(why->text, first == job.rank ? strlen(why->text) + 1 : 0, 1, &length);
  if (first)
    describe_failure(why, "%s (rank %d, on %s)", text, first, job.seats[first].host);
  else
    describe_failure(why, "%s", text);
  free(text);
  return false;
}

void sum_over_ranks(int64_t *values, int count) {
  int64_t *all = gather_values(values, count * sizeof *values);
  memset(values, 0, count * sizeof *values);
  for (size_t i = 0; i < (size_t)count * job.count; i++) values[i % count] += all[i];
  free(all);
}

void greatest_over_ranks(double *values, int count) {
  double *all = gather_values(values, count * sizeof *values);
  for (size_t i = 0; i < (size_t)count * job.count; i++)
    if (all[i] > values[i % count]) values[i % count] = all[i];
  free(all);
}

size_t trade(int to, const void *sent, size_t bytes, int from, void *received, size_t room) {
  if (to != NOBODY) job.bytes_sent += bytes;
  return (size_t)job.mpi->trade(to, sent, (int)bytes, from, received, (int)room);
}

void send_parcel(int to, const void *sent, size_t bytes) {
  if (to != job.rank) job.bytes_sent += bytes;
  job.mpi->send_parcel(to, sent, (int)bytes);
}

void expect_parcel(void *received, size_t room) { job.mpi->expect_parcel(received, (int)room); }
int await_parcel(void) { return job.mpi->await_parcel(); }

static size_t next_message(size_t bytes, size_t done) {
  return bytes - done < MAX_MESSAGE_BYTES ? bytes - done : MAX_MESSAGE_BYTES;
}

/* Both sides know both lengths. */
static void trade_in_pieces(int to, const char *sent, size_t bytes, int from, char *received,
                            size_t expected) {
  for (size_t out = 0, in = 0; out < bytes || in < expected;) {
    const size_t size = next_message(bytes, out), room = next_message(expected, in);
    in += trade(size ? to : NOBODY, size ? sent + out : NULL, size, room ? from : NOBODY,
                received + in, room);
    out += size;
  }
}

void *trade_arrays(int to, const void *sent, size_t bytes, int from, size_t *received_bytes) {
  *received_bytes = 0;
  trade(to, &bytes, sizeof bytes, from, received_bytes, sizeof *received_bytes);
  char *received = must_allocate(*received_bytes, 1);
  trade_in_pieces(to, sent, bytes, from, received, *received_bytes);
  return received;
}

void *gather_from_ranks(const void *own, size_t count, size_t bytes_each, size_t *total_count) {
  const size_t bytes = count * bytes_each;
  size_t *ends = gather_values(&bytes, sizeof bytes);
  for (int rank = 1; rank < job.count; rank++) ends[rank] += ends[rank - 1];
  *total_count = ends[job.count - 1] / bytes_each;
  char *all = must_allocate(*total_count, bytes_each);
  if (bytes) memcpy(all + ends[job.rank] - bytes, own, bytes);
  for (int round = 1; round < job.count; round++) {
    const int from = rank_behind(round);
    const size_t start = from ? ends[from - 1] : 0;
    trade_in_pieces(rank_ahead(round), own, bytes, from, all + start, ends[from] - start);
  }
  free(ends);
  return all;
}

/* All ranks see the same sums, so they all stop after the same one. */
roll answer_roll_call(roll own) {
  if (job.count == 1) return own;
  if (own.finished && job.roll_is_running) nap();
  if (job.roll_is_running) {
    if (!job.mpi->sum_is_done()) return job.latest;
    job.latest = job.running;
  }
  job.roll_is_running = job.latest.finished < job.count;
  job.running = own;
  if (job.roll_is_running)
    job.mpi->start_sum((int64_t *)&job.running, sizeof own / sizeof(int64_t));
  return job.latest;
}
