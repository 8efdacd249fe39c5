/* The contents of a folder in numeric order, found by name in any case. */
#ifndef FUSE_FOLDER_H
#define FUSE_FOLDER_H

#include "base/text.h"

typedef struct folder {
  char path[PATH_BYTES];
  /** Whole paths. Names that start with a dot, such as .DS_Store and ._0.png, are left out. */
  string_list entries;
} folder;

/** A NULL `path` gives an empty folder. Whether or not it succeeds, call folder_close. */
bool folder_open(folder *listed, const char *path, failure *why);
void folder_close(folder *listed);

/** The folder above, or an empty one if that cannot be read. Call folder_close. */
void folder_open_parent(folder *parent, const folder *child);

/** The path of the first entry that matches, or NULL. In a pattern, * stands for anything, # for a
 *  whole number, and | separates patterns of which the earlier are preferred. */
const char *folder_find(const folder *listed, const char *patterns);

/** Whether `listed` has a folder that matches `inner`, with an entry that matches `patterns`. */
bool folder_holds(const folder *listed, const char *inner, const char *patterns);

/** Whether the last part of `path` matches one of the patterns. */
bool is_named(const char *path, const char *patterns);

/** These drop the entries that do not match, and those that do. */
void folder_keep(folder *listed, const char *patterns);
void folder_drop(folder *listed, const char *patterns);

/** The last number in the last part of `path`, with any decimals; NaN if there is none. */
double number_in_name(const char *path);

#endif
