/* Running voxhash-fuse as a user would. Arguments are one string, split by the shell. */
#ifndef TESTS_PROGRAMS_PROGRAM_H
#define TESTS_PROGRAMS_PROGRAM_H

#include "files.h"

#include <criterion/criterion.h>

#define PROGRAM_SUITE(name) TestSuite(name, .init = enter_scratch, .fini = leave_scratch)

/** Arguments that fuse the folder "in" quickly, and without starting a GPU. */
#define SAMPLE "in --device cpu --voxel 0.04 "

typedef struct outcome {
  int status;
  char out[4096], err[4096];
} outcome;

outcome run_fuse(const char *arguments);

/** A whole command for the shell, in which "$0" is the program. */
outcome run_command(const char *command);

/** For a run that must succeed with nothing on standard error. */
outcome fuse(const char *arguments);

/** Adds "-o out.ply", runs fuse(), and returns the mesh's hash. */
uint64_t fuse_hash(const char *arguments);

/** As fuse_hash, on the GPU. Without one it skips the test, or fails it under
 * VOXHASH_REQUIRE_GPU=1. */
uint64_t fuse_hash_on_gpu(const char *arguments);

/** For a run that must exit with `status`, and print just one line, which holds both texts. */
void expect_refusal(const char *arguments, int status, const char *culprit, const char *cause);

void expect_text(const char *text, const char *part);

/** The number after "key": in a --json summary. */
double json_number(const outcome *run, const char *key);

/** The absolute path of a folder in $VOXHASH_DATA. Without it, the test is skipped. */
const char *require_data(const char *name);

#endif
