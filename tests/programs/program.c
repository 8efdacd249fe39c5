#include "program.h"

#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

extern char **environ;

/* Beside this executable, so that both can be copied to another machine. */
static char *program_path(void) {
  static char path[4096];
  const ssize_t length = readlink("/proc/self/exe", path, sizeof path - sizeof "voxhash-fuse");
  cr_assert(length > 0, "cannot find this executable");
  path[length] = 0;
  memcpy(strrchr(path, '/') + 1, "voxhash-fuse", sizeof "voxhash-fuse");
  return path;
}

static void collect(FILE *file, char *text, size_t size) {
  rewind(file);
  text[fread(text, 1, size - 1, file)] = 0;
  fclose(file);
}

outcome run_command(const char *command) {
  FILE *out = tmpfile(), *err = tmpfile();
  cr_assert(out && err);
  posix_spawn_file_actions_t actions;
  posix_spawn_file_actions_init(&actions);
  posix_spawn_file_actions_adddup2(&actions, fileno(out), STDOUT_FILENO);
  posix_spawn_file_actions_adddup2(&actions, fileno(err), STDERR_FILENO);
  char *argv[] = {"sh", "-c", (char *)command, program_path(), NULL};
  pid_t child = 0;
  int status = 0;
  cr_assert(posix_spawnp(&child, "sh", &actions, NULL, argv, environ) == 0 &&
            waitpid(child, &status, 0) == child);
  posix_spawn_file_actions_destroy(&actions);

  outcome run = {.status = WIFEXITED(status) ? WEXITSTATUS(status) : -1};
  collect(out, run.out, sizeof run.out);
  collect(err, run.err, sizeof run.err);
  return run;
}

outcome run_fuse(const char *arguments) { return run_command(format("\"$0\" %s", arguments)); }

static void require_success(const outcome *run, const char *arguments) {
  cr_assert(run->status == 0 && !*run->err, "%s: exit %d: %s", arguments, run->status, run->err);
}

outcome fuse(const char *arguments) {
  const outcome run = run_fuse(arguments);
  require_success(&run, arguments);
  return run;
}

uint64_t fuse_hash(const char *arguments) {
  fuse(format("%s -o out.ply", arguments));
  return hash_file("out.ply");
}

uint64_t fuse_hash_on_gpu(const char *arguments) {
  const outcome run = run_fuse(format("%s -o out.ply --device cuda --json", arguments));
  const char *required = getenv("VOXHASH_REQUIRE_GPU");
  if (run.status == 1 && strstr(run.err, "--device cuda: ") && !(required && *required == '1'))
    cr_skip_test("no GPU");
  require_success(&run, arguments);
  expect_text(run.out, "\"device\": \"cuda:0\"");
  return hash_file("out.ply");
}

void expect_text(const char *text, const char *part) {
  cr_expect(strstr(text, part), "\"%s\" is not in: %s", part, text);
}

void expect_refusal(const char *arguments, int status, const char *culprit, const char *cause) {
  const outcome run = run_fuse(arguments);
  cr_expect_eq(run.status, status, "%s: exit %d: %s", arguments, run.status, run.err);
  cr_expect_str_empty(run.out);
  const char *line_end = strchr(run.err, '\n');
  cr_expect(line_end && !line_end[1], "%s: not one line: %s", arguments, run.err);
  expect_text(run.err, culprit);
  expect_text(run.err, cause);
}

double json_number(const outcome *run, const char *key) {
  const char *label = format("\"%s\": ", key), *found = strstr(run->out, label);
  cr_assert(found, "no %s in: %s", key, run->out);
  return strtod(found + strlen(label), NULL);
}

const char *require_data(const char *name) {
  static char path[4096];
  const char *folder = getenv("VOXHASH_DATA"), *start = getenv("PWD");
  if (!folder || !*folder) cr_skip_test("VOXHASH_DATA is not set");
  /* The test has left the folder that it started in, which the shell's PWD still names. */
  snprintf(path, sizeof path, "%s/%s/%s", *folder != '/' && start ? start : "", folder, name);
  if (access(path, F_OK) != 0) cr_skip_test("VOXHASH_DATA has no %s", name);
  return path;
}
