/* Files that end in a checksum of all their other bytes. Failures go to the call. */
#ifndef VH_HOST_ARCHIVE_H
#define VH_HOST_ARCHIVE_H

#include "call.h"

#define VH_CHECKSUM_BYTES 4
#define VH_CHUNK_BYTES ((size_t)1 << 20)

typedef struct vh_archive {
  vh_call *call;
  const char *path;
  vh_replacement output; /* a reader uses only its `file` */
  uint64_t size;         /* of a file being read */
  uint32_t checksum;
  uint32_t (*tables)[256];
  unsigned char *chunk; /* VH_CHUNK_BYTES, for the user's own staging too */
} vh_archive;

/* If these return true, the archive must be closed in the same manner. */
bool vh_archive_create(vh_archive *archive, vh_call *call, const char *path);
bool vh_archive_open(vh_archive *archive, vh_call *call, const char *path);

void vh_archive_write(vh_archive *archive, const void *bytes, size_t count);

/* Appends the checksum and replaces the old file or, if the call has failed, leaves no trace. */
void vh_archive_commit(vh_archive *archive);

bool vh_archive_read(vh_archive *archive, void *bytes, size_t count);

/* Reads the whole file, at least a checksum long, and compares that. Then reading starts over. */
bool vh_archive_verify(vh_archive *archive);
void vh_archive_close(vh_archive *archive);

#endif
