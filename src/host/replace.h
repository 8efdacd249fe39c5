/* Writing a file that takes the place of another only once it is complete. voxhash-fuse compiles
 * this too, so it uses nothing else of the library. On failure the cause is left in errno. */
#ifndef VH_HOST_REPLACE_H
#define VH_HOST_REPLACE_H

#include <stdbool.h>
#include <stdint.h>
#include <stdio.h>

typedef struct vh_replacement {
  FILE *file;
  char *path, *temporary; /* NULL for a device or a pipe, which is written, not replaced */
  /* Opening sets the first. Set the second if nothing would be lost with the file in a power cut:
   * it then need not reach the disk before it is renamed. */
  bool replaces, is_expendable;
  bool is_named; /* whether the file is at `temporary` yet */
} vh_replacement;

bool vh_replacement_open(vh_replacement *replacement, const char *path);

/* As fwrite, but the disk starts on long writes at once, so that closing has little to wait for. */
bool vh_replacement_write(vh_replacement *replacement, const void *bytes, size_t count);

bool vh_replacement_close(vh_replacement *replacement, bool keep);

/* Whether opening is likely to succeed. It leaves nothing behind, and does not open a pipe. */
bool vh_replacement_check(const char *path);

/* Where the links at `path` lead, also if no file is there yet. Free it. */
char *vh_final_path(const char *path);

bool vh_file_size(FILE *file, uint64_t *bytes);

/* Threads may call it side by side. Returns 0, an errno, or -1 if the file ends first. */
int vh_file_read(FILE *file, uint64_t offset, void *bytes, size_t count);

#endif
