#include "archive.h"

#include <errno.h>
#include <stdlib.h>

#include "checksum.h"

/* ---- Work that threads share ---- */

#define PIECE_BYTES ((size_t)256 << 10)
#define LEAST_SHARED_PIECES 8
#define MOST_PIECES 64
#define MOST_THREADS 8

/* Rows of memory, in pieces that each have a result. */
typedef struct sharing {
  const vh_archive *archive;
  unsigned char *rows;
  size_t count, row_bytes, each; /* the last is of rows in a piece */
  bool reads;
  vh_row_test *is_sound;
  const void *user;
  struct result {
    uint32_t crc;
    int error; /* an errno, or -1 at the file's end */
    size_t first_unsound;
  } * results;
} sharing;

/* Returns the number of pieces. On the CPU, OpenMP's threads stay busy between the call's passes,
 * so they do these too. Beside a GPU they would keep the cores from the threads that copy. */
static size_t share(vh_archive *archive, vh_task *task, sharing *job) {
  job->each = VH_MAX(VH_DIV_UP(PIECE_BYTES, job->row_bytes), VH_DIV_UP(job->count, MOST_PIECES));
  const int pieces = (int)VH_DIV_UP(job->count, job->each);
  const vh_context *context = archive->call->context;
  const bool is_cpu = context->device == VH_DEVICE_CPU;
  const int threads = pieces < LEAST_SHARED_PIECES ? 1 : context->threads;
  if (!is_cpu && threads > 1 && !archive->crew)
    archive->crew = vh_crew_create(VH_MIN(threads, MOST_THREADS) - 1);
  if (archive->crew) {
    vh_crew_start(archive->crew, task, job, (size_t)pieces);
    vh_crew_finish(archive->crew);
  } else {
#pragma omp parallel for schedule(dynamic) num_threads(threads) if (threads > 1)
    for (int piece = 0; piece < pieces; piece++) task(job, (size_t)piece);
  }
  return (size_t)pieces;
}

static void pass_piece(const void *shared, size_t piece) {
  const sharing *job = shared;
  const vh_archive *archive = job->archive;
  const size_t first = piece * job->each, count = VH_MIN(job->each, job->count - first);
  unsigned char *bytes = job->rows + first;
  struct result *result = &job->results[piece];
  *result = (struct result){0};
  if (job->reads && archive->medium.path)
    result->error = vh_file_read(archive->output.file, archive->position + first, bytes, count);
  else if (job->reads)
    memcpy(bytes, archive->medium.bytes + archive->position + first, count);
  if (!archive->is_verified && !result->error)
    result->crc = vh_crc_shift(vh_crc_of(bytes, count), job->count - first - count);
}

/* Takes the position and the CRC past bytes that it `reads` first, or that are to be written.
 * Returns an error as a piece does. */
static int pass_over(vh_archive *archive, void *bytes, size_t count, bool reads) {
  struct result results[MOST_PIECES];
  sharing job = {archive, bytes, count, 1, .reads = reads, .results = results};
  const size_t pieces = share(archive, pass_piece, &job);
  archive->crc = vh_crc_shift(archive->crc, count), archive->position += count;
  for (size_t piece = 0; piece < pieces; piece++) {
    if (results[piece].error) return results[piece].error;
    archive->crc ^= results[piece].crc;
  }
  return 0;
}

static void test_piece(const void *shared, size_t piece) {
  const sharing *job = shared;
  const size_t end = VH_MIN((piece + 1) * job->each, job->count);
  size_t row = piece * job->each;
  while (row < end && job->is_sound(job->user, job->rows + row * job->row_bytes)) row++;
  job->results[piece].first_unsound = row < end ? row : job->count;
}

size_t vh_archive_first_unsound(vh_archive *archive, size_t count, size_t row_bytes,
                                vh_row_test *is_sound, const void *user) {
  struct result results[MOST_PIECES];
  sharing job = {archive, archive->chunk, count, row_bytes, 0, false, is_sound, user, results};
  for (size_t piece = share(archive, test_piece, &job); piece--;)
    count = VH_MIN(count, results[piece].first_unsound);
  return count;
}

/* ---- Writing ---- */

static void fail_with_errno(const vh_archive *archive, const char *verb) {
  vh_call_fail(archive->call, VH_ERROR_IO, "cannot %s %s: %s", verb, archive->path,
               strerror(errno));
}

static bool replace_chunk(vh_archive *archive, size_t bytes) {
  free(archive->chunk);
  archive->chunk = malloc(bytes);
  if (!archive->chunk)
    vh_call_fail(archive->call, VH_ERROR_OUT_OF_MEMORY, "no host memory to buffer %s",
                 archive->path);
  return archive->chunk;
}

static bool start(vh_archive *archive, vh_call *call, vh_medium medium) {
  const char *path = medium.path ? medium.path : "the serialised data";
  *archive = (vh_archive){call, medium, path, .size = medium.count, .crc = VH_CRC_START};
  return vh_call_refuse_capture(call, "saving or loading") &&
         replace_chunk(archive, VH_CHUNK_BYTES);
}

static void finish(vh_archive *archive) {
  vh_crew_destroy(archive->crew);
  free(archive->chunk);
}

void vh_archive_widen(vh_archive *archive, size_t bytes) {
  if (bytes > VH_CHUNK_BYTES && vh_call_ok(archive->call)) replace_chunk(archive, bytes);
}

bool vh_archive_create(vh_archive *archive, vh_call *call, vh_medium medium) {
  if (!start(archive, call, medium)) return false;
  if (!medium.path || vh_replacement_open(&archive->output, medium.path)) return true;
  fail_with_errno(archive, "write");
  finish(archive);
  return false;
}

void vh_archive_write(vh_archive *archive, const void *bytes, size_t count) {
  if (!count || !vh_call_ok(archive->call)) return;
  pass_over(archive, (void *)bytes, count, false);
  if (archive->medium.path) {
    if (!vh_replacement_write(&archive->output, bytes, count)) fail_with_errno(archive, "write");
  } else if (!archive->medium.write(archive->medium.user, bytes, count)) {
    vh_call_fail(archive->call, VH_ERROR_IO, "the writer refused %s", archive->path);
  }
}

void vh_archive_commit(vh_archive *archive) {
  const uint32_t checksum = ~archive->crc;
  vh_archive_write(archive, &checksum, VH_CHECKSUM_BYTES);
  if (archive->medium.path && !vh_replacement_close(&archive->output, vh_call_ok(archive->call)))
    fail_with_errno(archive, "write");
  finish(archive);
}

/* ---- Reading ---- */

bool vh_archive_open(vh_archive *archive, vh_call *call, vh_medium medium) {
  if (!start(archive, call, medium)) return false;
  if (!medium.path) return true;
  archive->output.file = fopen(medium.path, "rb");
  if (archive->output.file && vh_file_size(archive->output.file, &archive->size)) return true;
  if (errno == ESPIPE)
    vh_call_fail(
        call, VH_ERROR_IO,
        "cannot load from %s, which is a pipe or a device: loading reads twice; copy it to "
        "a file, or deserialize it from memory",
        medium.path);
  fail_with_errno(archive, "read");
  vh_archive_close(archive);
  return false;
}

bool vh_archive_read(vh_archive *archive, void *bytes, size_t count) {
  if (!vh_call_ok(archive->call)) return false;
  const int error =
      count <= archive->size - archive->position ? pass_over(archive, bytes, count, true) : -1;
  if (error < 0) return vh_archive_refuse(archive, "is cut short; restore it from a copy");
  if (error) errno = error, fail_with_errno(archive, "read");
  return !error;
}

bool vh_archive_refuse(const vh_archive *archive, const char *why) {
  vh_call_fail(archive->call, VH_ERROR_FORMAT, "%s %s", archive->path, why);
  return false;
}

bool vh_archive_refuse_header(const vh_archive *archive) {
  return vh_archive_refuse(archive, "is damaged: its header is not valid; restore it from a copy");
}

bool vh_archive_read_header(vh_archive *archive, const vh_signature *latest, const char *kind,
                            void *header, size_t bytes) {
  const size_t present = (size_t)VH_MIN(archive->size, sizeof *latest);
  vh_signature found = {0};
  if (!vh_archive_read(archive, &found, present)) return false;
  if (memcmp(found.magic, "PK\3\4", 4) == 0)
    vh_call_fail(archive->call, VH_ERROR_FORMAT,
                 "%s is not a saved voxhash %s but a zip archive; if Open3D wrote it, convert it "
                 "with from_open3d in Python",
                 archive->path, kind);
  if (!present || memcmp(found.magic, latest->magic, VH_MIN(present, sizeof found.magic)) != 0)
    vh_call_fail(archive->call, VH_ERROR_FORMAT, "%s is not a saved voxhash %s", archive->path,
                 kind);
  if (present == sizeof found && found.version > latest->version)
    vh_archive_refuse(archive,
                      "is damaged, or was saved by a later voxhash than this, " VH_VERSION);
  archive->position = 0, archive->crc = VH_CRC_START;
  return vh_archive_read(archive, header, bytes) &&
         (found.version || vh_archive_refuse_header(archive));
}

bool vh_archive_expect(vh_archive *archive, uint64_t bytes) {
  const uint64_t expected = bytes + VH_CHECKSUM_BYTES;
  if (archive->size != expected)
    vh_call_fail(archive->call, VH_ERROR_FORMAT,
                 "%s is %s: it has %llu bytes and its header says %llu; restore it from a copy",
                 archive->path, archive->size < expected ? "cut short or damaged" : "damaged",
                 (unsigned long long)archive->size, (unsigned long long)expected);
  return vh_call_ok(archive->call);
}

bool vh_archive_verify(vh_archive *archive) {
  vh_call *call = archive->call;
  const bool was_refused = vh_call_forgive(call, VH_ERROR_FORMAT);
  const uint64_t end = archive->size - VH_CHECKSUM_BYTES;
  while (vh_call_ok(call) && archive->position < end)
    vh_archive_read(archive, archive->chunk,
                    (size_t)VH_MIN(end - archive->position, VH_CHUNK_BYTES));
  const uint32_t checksum = ~archive->crc;
  uint32_t stored = 0;
  if (vh_archive_read(archive, &stored, VH_CHECKSUM_BYTES) && stored != checksum)
    vh_archive_refuse(archive, "is damaged: its checksum does not match; restore it from a copy");
  if (was_refused && vh_call_ok(call)) call->status = VH_ERROR_FORMAT; /* its message stands */
  archive->is_verified = true;
  return vh_call_ok(call);
}

void vh_archive_close(vh_archive *archive) {
  if (archive->output.file) fclose(archive->output.file);
  finish(archive);
}
