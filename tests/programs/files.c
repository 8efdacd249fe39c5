#include "files.h"

#include <criterion/criterion.h>

#include <dirent.h>
#include <ftw.h>
#include <stdarg.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

static char scratch[4096];

void enter_scratch(void) {
  const char *parent = getenv("TMPDIR");
  snprintf(scratch, sizeof scratch, "%s/voxhash-test-XXXXXX",
           parent && *parent == '/' ? parent : "/tmp");
  cr_assert(mkdtemp(scratch) && chdir(scratch) == 0, "cannot enter %s", scratch);
}

static int remove_entry(const char *path, const struct stat *status, int kind, struct FTW *walk) {
  (void)status;
  (void)kind;
  (void)walk;
  return remove(path);
}

void leave_scratch(void) { nftw(scratch, remove_entry, 16, FTW_DEPTH | FTW_PHYS); }

const char *format(const char *pattern, ...) {
  static char strings[16][4096];
  static unsigned calls;
  char *text = strings[calls++ % 16];
  va_list arguments;
  va_start(arguments, pattern);
  vsnprintf(text, sizeof strings[0], pattern, arguments);
  va_end(arguments);
  return text;
}

size_t file_size(const char *path) {
  struct stat status;
  cr_assert(stat(path, &status) == 0, "%s is missing", path);
  return (size_t)status.st_size;
}

file_bytes read_file(const char *path) {
  const size_t size = file_size(path);
  char *data = calloc(size + 1, 1);
  FILE *file = fopen(path, "rb");
  cr_assert(data && file && fread(data, 1, size, file) == size, "cannot read %s", path);
  fclose(file);
  return (file_bytes){data, size};
}

void write_file(const char *path, const void *data, size_t size) {
  FILE *file = fopen(path, "wb");
  cr_assert(file && fwrite(data, 1, size, file) == size && fclose(file) == 0, "cannot write %s",
            path);
}

void write_text(const char *path, const char *text) { write_file(path, text, strlen(text)); }

void make_folder(const char *path) { cr_assert(mkdir(path, 0777) == 0, "cannot make %s", path); }

void move_file(const char *from, const char *to) {
  cr_assert(rename(from, to) == 0, "cannot move %s to %s", from, to);
}

void remove_file(const char *path) { cr_assert(remove(path) == 0, "cannot remove %s", path); }

void make_link(const char *target, const char *path) {
  cr_assert(symlink(target, path) == 0, "cannot link %s", path);
}

size_t count_entries(const char *folder) {
  DIR *listing = opendir(folder);
  cr_assert(listing, "cannot list %s", folder);
  size_t count = 0;
  while (readdir(listing)) count++;
  closedir(listing);
  return count - 2; /* less . and .. */
}

uint64_t hash_file(const char *path) {
  const file_bytes file = read_file(path);
  uint64_t hash = 0xcbf29ce484222325;
  for (size_t i = 0; i < file.size; i++) hash = (hash ^ (uint8_t)file.data[i]) * 0x100000001b3;
  free(file.data);
  return hash;
}

static size_t count_after(const char *header, const char *label) {
  const char *found = strstr(header, label);
  cr_assert(found, "the header lacks \"%s\"", label);
  return strtoull(found + strlen(label), NULL, 10);
}

ply_mesh read_ply(const char *path) {
  const file_bytes file = read_file(path);
  ply_mesh mesh = {count_after(file.data, "element vertex "),
                   count_after(file.data, "element face "),
                   strstr(file.data, "property uchar red\n") != NULL, NULL};
  const char *header = format(
      "ply\nformat binary_little_endian 1.0\nelement vertex %zu\nproperty float x\n"
      "property float y\nproperty float z\nproperty float nx\nproperty float ny\n"
      "property float nz\n%selement face %zu\nproperty list uchar int vertex_indices\nend_header\n",
      mesh.vertex_count,
      mesh.has_color ? "property uchar red\nproperty uchar green\nproperty uchar blue\n" : "",
      mesh.triangle_count);
  const size_t vertex_bytes = mesh.has_color ? 27 : 24;
  cr_assert(strncmp(file.data, header, strlen(header)) == 0, "%s has another header", path);
  cr_assert_eq(file.size,
               strlen(header) + vertex_bytes * mesh.vertex_count + 13 * mesh.triangle_count);

  const char *at = file.data + strlen(header);
  mesh.vertices = calloc(mesh.vertex_count + 1, sizeof *mesh.vertices);
  for (size_t i = 0; i < mesh.vertex_count; i++, at += vertex_bytes)
    memcpy(&mesh.vertices[i], at, vertex_bytes);
  size_t bad_faces = 0;
  for (size_t i = 0; i < mesh.triangle_count; i++, at += 13) {
    uint32_t corners[3];
    memcpy(corners, at + 1, sizeof corners);
    for (int c = 0; c < 3; c++) bad_faces += *at != 3 || corners[c] >= mesh.vertex_count;
  }
  cr_assert_eq(bad_faces, 0);
  free(file.data);
  return mesh;
}
