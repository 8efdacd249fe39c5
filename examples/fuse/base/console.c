#include "console.h"

#include "system.h"

#include <stdarg.h>

#define REDRAW_S 0.1
enum { WIDEST_BAR = 30, LINE_BYTES = 160 };

static struct {
  bool is_silent;
  int relayed_columns;
  int shown; /* columns of the line that is to be drawn over */
  double start, next_draw;
} console;

void console_silence(void) { console.is_silent = true; }

void console_is_relayed(int columns) { console.relayed_columns = columns; }

static int columns_to_use(void) {
  return console.relayed_columns ? console.relayed_columns : terminal_columns(fileno(stderr));
}

/* A line that wraps could not be drawn over, so it is cut. Needs no escape codes. */
static void show(const char *line) {
  const int columns = console.is_silent ? 0 : columns_to_use();
  if (columns < 2 || (!*line && !console.shown)) return;
  char cut[LINE_BYTES];
  const size_t room = columns < LINE_BYTES ? (size_t)columns : LINE_BYTES;
  const int length = snprintf(cut, room, "%s", line);
  fprintf(stderr, "\r%-*s%s", console.shown, cut, *line ? "" : "\r");
  console.shown = (size_t)length < room ? length : (int)room - 1;
}

void console_status(const char *activity) { show(activity ? activity : ""); }

void console_error(const failure *why) {
  console_status(NULL);
  fprintf(stderr, "voxhash-fuse: %s\n", why->text);
}

void console_note(const char *format, ...) {
  if (console.is_silent) return;
  failure note;
  va_list arguments;
  va_start(arguments, format);
  vsnprintf(note.text, sizeof note.text, format, arguments);
  va_end(arguments);
  console_error(&note);
}

void console_progress(size_t frames_done, size_t frames) {
  const double now = seconds_now();
  if (!frames_done) console.start = now;
  /* The first frame gives the first rate, so it is drawn at once. */
  if (frames_done > 1 && frames_done < frames && now < console.next_draw) return;
  console.next_draw = now + REDRAW_S;

  char pace[64] = "", line[LINE_BYTES];
  if (frames_done && now > console.start) {
    const double rate = (double)frames_done / (now - console.start);
    const long left_s = (long)((double)(frames - frames_done) / rate + 0.5);
    snprintf(pace, sizeof pace, ", %.*f frames/s, %ld:%02ld left", rate < 10, rate, left_s / 60,
             left_s % 60);
  }
  const int width = columns_to_use() >= 80 ? WIDEST_BAR : WIDEST_BAR / 3;
  const int filled = frames ? (int)(frames_done * width / frames) : width;
  snprintf(line, sizeof line, "[%.*s%*s] %zu/%zu%s", filled,
           "==============================", width - filled, "", frames_done, frames, pace);
  show(line);
}
