/* Text files as people save them, read as lines of words.
 *
 * A file may have a byte-order mark and any line ends. Spaces, tabs, commas, semicolons, quotes and
 * square brackets separate words, and #, % or // starts a comment. */
#ifndef FUSE_TEXT_FILE_H
#define FUSE_TEXT_FILE_H

#include "base/text.h"

enum { MAX_TEXT_BYTES = 256 << 20 };

typedef struct text_file {
  const char *path; /**< borrowed */
  int line;         /**< the number of the current one, from 1 */
  char *bytes;
  const char *at; /**< in `bytes`; after text_open, all of the text */
} text_file;

/** Reads all of the file. Whether or not that succeeds, call text_close. */
bool text_open(text_file *text, const char *path, failure *why);
void text_close(text_file *text);

/** Moves to the next line that has a word. False at the end. */
bool text_next_line(text_file *text);

/** Whether the current line has another word. */
bool text_has_word(text_file *text);

/** Takes the next word if it is `word`, in any case. */
bool text_take_word(text_file *text, const char *word);

/** Whether no word in the rest of the line is a number, as in a table's header. */
bool text_is_heading(const text_file *text);

/** Takes a number, which may be infinite or NaN. */
bool text_number(text_file *text, double *value, failure *why);

/** Takes the rest of the line as numbers. Stores up to `most`, and counts all of them. */
bool text_numbers(text_file *text, double *values, int most, int *count, failure *why);

/** Takes the name of an image file, which may have spaces. Backslashes become slashes. */
bool text_image_name(text_file *text, char name[PATH_BYTES], failure *why);

/** As text_numbers, for all the lines of a file. */
bool read_numbers(const char *path, double *values, int most, int *count, failure *why);

/** What to add to a message about too many numbers. */
#define DECIMAL_COMMA_HINT "; decimals take a point, not a comma"

#endif
