/* Files for tests. Every function here ends the test if it fails. */
#ifndef TESTS_PROGRAMS_FILES_H
#define TESTS_PROGRAMS_FILES_H

#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>

/** A suite's .init and .fini: each test works in an empty folder of its own. */
void enter_scratch(void);
void leave_scratch(void);

/** As sprintf. The string lasts for the next 15 calls. */
__attribute__((format(printf, 1, 2))) const char *format(const char *pattern, ...);

typedef struct file_bytes {
  char *data; /**< with a zero after the end; the caller frees it */
  size_t size;
} file_bytes;

file_bytes read_file(const char *path);
void write_file(const char *path, const void *data, size_t size);
void write_text(const char *path, const char *text);
void make_folder(const char *path);
void move_file(const char *from, const char *to);
void remove_file(const char *path);
void make_link(const char *target, const char *path);
size_t file_size(const char *path);
size_t count_entries(const char *folder);

/** 64-bit FNV-1a of the contents. */
uint64_t hash_file(const char *path);

/** A PLY file as voxhash-fuse writes it, checked for its header, length and vertex numbers. */
typedef struct ply_mesh {
  size_t vertex_count, triangle_count;
  bool has_color;
  struct ply_vertex {
    float position[3], normal[3];
    uint8_t color[3];
  } * vertices; /**< the caller frees them */
} ply_mesh;

ply_mesh read_ply(const char *path);

#endif
