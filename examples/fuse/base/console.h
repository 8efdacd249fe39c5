/* Standard error: messages, and on a terminal a progress bar below them. For one thread. */
#ifndef FUSE_CONSOLE_H
#define FUSE_CONSOLE_H

#include "failure.h"

#include <stddef.h>

/** From now on only errors are printed. */
void console_silence(void);

/** Standard error reaches a terminal of this width through another program, or with 0 does not. */
void console_is_relayed(int columns);

void console_error(const failure *why);

/** Each prints one line, after the program's name. */
PRINTF_LIKE(1, 2) void console_note(const char *format, ...);
#define console_warn(...) console_note("warning: " __VA_ARGS__)

/** Call it with 0 at the start and then as often as you like. */
void console_progress(size_t frames_done, size_t frames);

/** Shows what goes on in place of the bar, such as "meshing". NULL clears the line. */
void console_status(const char *activity);

#endif
