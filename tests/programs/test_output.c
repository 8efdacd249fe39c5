/* The output appears whole or not at all, and what is not a plain file is not replaced. */
#define _GNU_SOURCE /* NOLINT: glibc's own switch, for O_TMPFILE */
#include "base/system.h"
#include "program.h"
#include "samples.h"

#include <fcntl.h>
#include <signal.h>
#include <stdlib.h>
#include <sys/resource.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <unistd.h>

PROGRAM_SUITE(output);

static mode_t mode_of(const char *path) {
  struct stat status;
  cr_assert_eq(lstat(path, &status), 0, "%s is missing", path);
  return status.st_mode;
}

Test(output, an_unwritable_one_is_found_before_the_input_is_read) {
  make_folder("folder");
  make_link("loop", "loop");
  expect_refusal("absent -o nowhere/out.ply", 1, "nowhere/out.ply", "No such file");
  expect_refusal("absent -o folder", 1, "folder: ", "Is a directory");
  expect_refusal("absent -o loop", 1, "loop: ", "symbolic link");
}

Test(output, a_read_only_file_is_respected) {
  if (geteuid() == 0) cr_skip_test("root may write anything");
  write_wall();
  write_text("out.ply", "precious");
  chmod("out.ply", 0444);
  expect_refusal(SAMPLE "-o out.ply", 1, "out.ply", "Permission denied");
}

Test(output, a_write_that_fails_midway_keeps_the_earlier_file) {
  write_wall();
  const uint64_t earlier = fuse_hash(SAMPLE);
  struct rlimit limit;
  getrlimit(RLIMIT_FSIZE, &limit);
  limit.rlim_cur = file_size("out.ply") - 1;
  cr_assert_eq(setrlimit(RLIMIT_FSIZE, &limit), 0);
  expect_refusal(SAMPLE "-o out.ply", 1, "out.ply", "File too large");
  cr_expect_eq(hash_file("out.ply"), earlier);
  cr_expect_eq(count_entries("."), 2);
}

#ifdef O_TMPFILE
static bool write_and_die(FILE *file, const void *text) {
  return fputs(text, file) >= 0 && fflush(file) == 0 && raise(SIGKILL) == 0;
}

Test(output, a_process_that_is_killed_while_it_writes_leaves_only_the_earlier_file) {
  if (close(open(".", O_TMPFILE | O_WRONLY, 0600))) cr_skip_test("files here need a name");
  write_text("out.ply", "earlier");
  const pid_t child = fork();
  if (!child) _exit(write_output("out.ply", write_and_die, "part", &(failure){0}));
  int status = 0;
  cr_assert(waitpid(child, &status, 0) == child && WIFSIGNALED(status));
  cr_expect(count_entries(".") == 1 && file_size("out.ply") == 7);
}
#endif

Test(output, a_new_file_follows_the_umask_and_an_old_one_keeps_its_mode) {
  write_wall();
  umask(027);
  const uint64_t mesh = fuse_hash(SAMPLE);
  cr_expect_eq(mode_of("out.ply") & 0777, 0640);
  write_text("out.ply", "earlier");
  chmod("out.ply", 0664);
  cr_expect_eq(fuse_hash(SAMPLE), mesh);
  cr_expect_eq(mode_of("out.ply") & 0777, 0664);
  cr_expect_eq(count_entries("."), 2);
}

Test(output, a_link_stays_and_its_target_is_written) {
  write_wall();
  const uint64_t mesh = fuse_hash(SAMPLE);
  make_folder("links");
  make_link("../target.ply", "links/second");
  make_link("second", "links/first");
  for (int pass = 0; pass < 2; pass++) { /* the target is absent, then present */
    fuse(SAMPLE "-o links/first");
    cr_expect(S_ISLNK(mode_of("links/first")) && S_ISLNK(mode_of("links/second")));
    cr_expect_eq(hash_file("target.ply"), mesh);
    write_text("target.ply", "earlier");
  }
}

Test(output, a_named_pipe_stays_and_carries_the_mesh, .timeout = 120) {
  write_wall();
  const uint64_t mesh = fuse_hash(SAMPLE);
  cr_assert_eq(mkfifo("pipe", 0600), 0);
  fuse(SAMPLE "-o pipe & cat pipe > copy.ply; wait $!");
  cr_expect(S_ISFIFO(mode_of("pipe")));
  cr_expect_eq(hash_file("copy.ply"), mesh);
}

Test(output, on_standard_output_the_summary_keeps_out_of_the_mesh) {
  write_wall();
  const uint64_t mesh = fuse_hash(SAMPLE);
  const outcome run = run_fuse(SAMPLE "-o /dev/fd/1 | cat > copy.ply");
  expect_text(run.err, "triangles");
  cr_expect_eq(hash_file("copy.ply"), mesh);
}
