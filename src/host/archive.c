#include "archive.h"

#include <errno.h>
#include <stdlib.h>

/* The checksum is the CRC-32 of zlib and PNG, taken 16 bytes at a time. It is written out here
 * because the library depends on nothing but libc. */
#define SLICES 16

static void fill_tables(uint32_t (*tables)[256]) {
  for (uint32_t byte = 0; byte < 256; byte++) {
    uint32_t crc = byte;
    for (int bit = 0; bit < 8; bit++) crc = crc >> 1 ^ (crc & 1 ? 0xedb88320u : 0);
    tables[0][byte] = crc;
  }
  for (int slice = 1; slice < SLICES; slice++)
    for (int byte = 0; byte < 256; byte++)
      tables[slice][byte] = tables[slice - 1][byte] >> 8 ^ tables[0][tables[slice - 1][byte] & 255];
}

static void absorb(vh_archive *archive, const unsigned char *bytes, size_t count) {
  uint32_t(*tables)[256] = archive->tables, crc = ~archive->checksum;
  for (; count >= SLICES; count -= SLICES, bytes += SLICES) {
    uint32_t next = 0;
    for (int i = SLICES - 1; i >= 4; i--) next ^= tables[SLICES - 1 - i][bytes[i]];
    for (int i = 0; i < 4; i++) next ^= tables[SLICES - 1 - i][(bytes[i] ^ crc >> 8 * i) & 255];
    crc = next;
  }
  for (; count; count--, bytes++) crc = crc >> 8 ^ tables[0][(crc ^ *bytes) & 255];
  archive->checksum = ~crc;
}

static void fail_with_errno(const vh_archive *archive, const char *verb) {
  vh_call_fail(archive->call, VH_ERROR_IO, "cannot %s %s: %s", verb, archive->path,
               strerror(errno));
}

static bool start(vh_archive *archive, vh_call *call, vh_medium medium) {
  const char *path = medium.path ? medium.path : "the serialised data";
  *archive = (vh_archive){.call = call, .medium = medium, .path = path, .size = medium.count};
  if (!vh_call_refuse_capture(call, "saving or loading")) return false;
  archive->tables = malloc(SLICES * sizeof *archive->tables + VH_CHUNK_BYTES);
  if (!archive->tables) {
    vh_call_fail(call, VH_ERROR_OUT_OF_MEMORY, "no host memory to buffer %s", path);
    return false;
  }
  archive->chunk = (unsigned char *)(archive->tables + SLICES);
  fill_tables(archive->tables);
  return true;
}

void vh_archive_widen(vh_archive *archive, size_t bytes) {
  if (bytes <= VH_CHUNK_BYTES) return;
  void *wider = realloc(archive->tables, SLICES * sizeof *archive->tables + bytes);
  if (!wider) {
    vh_call_fail(archive->call, VH_ERROR_OUT_OF_MEMORY, "no host memory to buffer %s",
                 archive->path);
    return;
  }
  archive->tables = wider;
  archive->chunk = (unsigned char *)(archive->tables + SLICES);
}

bool vh_archive_create(vh_archive *archive, vh_call *call, vh_medium medium) {
  if (!start(archive, call, medium)) return false;
  if (!medium.path || vh_replacement_open(&archive->output, medium.path)) return true;
  fail_with_errno(archive, "write");
  free(archive->tables);
  return false;
}

void vh_archive_write(vh_archive *archive, const void *bytes, size_t count) {
  if (!count || !vh_call_ok(archive->call)) return;
  absorb(archive, bytes, count);
  if (archive->medium.path) {
    if (fwrite(bytes, 1, count, archive->output.file) != count) fail_with_errno(archive, "write");
  } else if (!archive->medium.write(archive->medium.user, bytes, count)) {
    vh_call_fail(archive->call, VH_ERROR_IO, "the writer refused %s", archive->path);
  }
}

void vh_archive_commit(vh_archive *archive) {
  const uint32_t checksum = archive->checksum;
  vh_archive_write(archive, &checksum, VH_CHECKSUM_BYTES);
  if (archive->medium.path && !vh_replacement_close(&archive->output, vh_call_ok(archive->call)))
    fail_with_errno(archive, "write");
  free(archive->tables);
}

bool vh_archive_open(vh_archive *archive, vh_call *call, vh_medium medium) {
  if (!start(archive, call, medium)) return false;
  if (!medium.path) return true;
  archive->output.file = fopen(medium.path, "rb");
  if (archive->output.file && vh_file_size(archive->output.file, &archive->size)) return true;
  fail_with_errno(archive, "read");
  vh_archive_close(archive);
  return false;
}

bool vh_archive_read(vh_archive *archive, void *bytes, size_t count) {
  FILE *file = archive->output.file;
  if (!vh_call_ok(archive->call)) return false;
  if (file) {
    if (fread(bytes, 1, count, file) == count) return true;
    if (ferror(file)) fail_with_errno(archive, "read");
  } else if (count <= archive->size - archive->position) {
    if (count) memcpy(bytes, archive->medium.bytes + archive->position, count);
    archive->position += count;
    return true;
  }
  return vh_archive_refuse(archive, "is cut short; restore it from a copy");
}

static void restart(vh_archive *archive) {
  if (archive->output.file) rewind(archive->output.file);
  archive->position = 0;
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
  restart(archive);
  return vh_archive_read(archive, header, bytes) &&
         (found.version || vh_archive_refuse_header(archive));
}

bool vh_archive_verify(vh_archive *archive, uint64_t bytes) {
  const uint64_t expected = bytes + VH_CHECKSUM_BYTES;
  if (archive->size != expected)
    vh_call_fail(archive->call, VH_ERROR_FORMAT,
                 "%s is %s: it has %llu bytes and its header says %llu; restore it from a copy",
                 archive->path, archive->size < expected ? "cut short or damaged" : "damaged",
                 (unsigned long long)archive->size, (unsigned long long)expected);
  restart(archive);
  for (uint64_t left = bytes; left;) {
    size_t count = (size_t)VH_MIN(left, VH_CHUNK_BYTES);
    if (!vh_archive_read(archive, archive->chunk, count)) return false;
    absorb(archive, archive->chunk, count);
    left -= count;
  }
  uint32_t stored = 0;
  if (vh_archive_read(archive, &stored, VH_CHECKSUM_BYTES) && stored != archive->checksum)
    vh_archive_refuse(archive, "is damaged: its checksum does not match; restore it from a copy");
  return vh_call_ok(archive->call);
}

bool vh_archive_rewind(vh_archive *archive, size_t header_bytes) {
  restart(archive);
  return vh_archive_read(archive, archive->chunk, header_bytes);
}

void vh_archive_close(vh_archive *archive) {
  if (archive->output.file) fclose(archive->output.file);
  free(archive->tables);
}
