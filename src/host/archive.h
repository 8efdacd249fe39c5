/* Files that end in a checksum of all their other bytes. Failures go to the call. */
#ifndef VH_HOST_ARCHIVE_H
#define VH_HOST_ARCHIVE_H

#include "call.h"
#include "crew.h"
#include "replace.h"

#define VH_CHECKSUM_BYTES 4
#define VH_CHUNK_BYTES ((size_t)4 << 20)

/* How every file begins. */
typedef struct vh_signature {
  char magic[8];
  uint32_t version;
} vh_signature;

/* Where the bytes go or come from: a file, or else the caller's writer or memory. */
typedef struct vh_medium {
  const char *path;
  vh_writer *write;
  void *user;
  const unsigned char *bytes;
  size_t count;
} vh_medium;

typedef struct vh_archive {
  vh_call *call;
  vh_medium medium;
  const char *path;        /* for messages; never NULL */
  vh_replacement output;   /* a reader uses only its `file` */
  uint64_t size, position; /* the first, of what is being read */
  uint32_t crc;            /* of all before the position, unless it `is_verified` */
  bool is_verified;
  vh_crew *crew;        /* beside a GPU, once there is enough to share */
  unsigned char *chunk; /* VH_CHUNK_BYTES, for the user's own staging too */
} vh_archive;

/* If these return true, the archive must be closed in the same manner. */
bool vh_archive_create(vh_archive *archive, vh_call *call, vh_medium medium);
bool vh_archive_open(vh_archive *archive, vh_call *call, vh_medium medium);

/* Makes `chunk` at least this long, and may drop its contents. */
void vh_archive_widen(vh_archive *archive, size_t bytes);

void vh_archive_write(vh_archive *archive, const void *bytes, size_t count);

/* Appends the checksum and replaces the old file or, if the call has failed, leaves no trace. */
void vh_archive_commit(vh_archive *archive);

bool vh_archive_read(vh_archive *archive, void *bytes, size_t count);

/* Reads a header that begins with `latest` or an earlier version. `kind` is "map" or "grid". */
bool vh_archive_read_header(vh_archive *archive, const vh_signature *latest, const char *kind,
                            void *header, size_t bytes);

/* These fail the call with VH_ERROR_FORMAT and return false. `why` follows the path. */
bool vh_archive_refuse(const vh_archive *archive, const char *why);
bool vh_archive_refuse_header(const vh_archive *archive);

/* The file must be `bytes` and their checksum. */
bool vh_archive_expect(vh_archive *archive, uint64_t bytes);

/* After that, reads what is left and compares the checksum. A mismatch replaces any refusal of the
 * contents, as it is the likelier cause. From here on, `position` may be set. */
bool vh_archive_verify(vh_archive *archive);

/* The first of `count` rows in `chunk` that is not sound, or `count`. Several threads ask. */
typedef bool vh_row_test(const void *user, const void *row);
size_t vh_archive_first_unsound(vh_archive *archive, size_t count, size_t row_bytes,
                                vh_row_test *is_sound, const void *user);

void vh_archive_close(vh_archive *archive);

#endif
