/* Runs the examples that the README and the manual quote. They choose their own device. */
#include "support/harness.h"

#include <sys/wait.h>
#include <unistd.h>

typedef struct outcome {
  int status;
  char text[1024];
} outcome;

/* The text is standard output and standard error together. */
static outcome run_example(const char *name, bool hide_gpus) {
  scenario("%s", name);
  char file[64];
  (void)snprintf(file, sizeof file, "voxhash-example-%s", name);
  path program = beside_executable(file);
  int ends[2];
  CHECK_EQUAL(pipe(ends), 0);
  if (hide_gpus) setenv("CUDA_VISIBLE_DEVICES", "", 1);
  pid_t child = fork();
  if (child == 0) {
    dup2(ends[1], STDOUT_FILENO), dup2(ends[1], STDERR_FILENO);
    execl(program.text, program.text, (char *)NULL);
    _exit(127);
  }
  close(ends[1]);
  outcome result = {0};
  FILE *output = fdopen(ends[0], "r");
  CHECK_TRUE(child > 0 && output);
  result.text[fread(result.text, 1, sizeof result.text - 1, output)] = 0;
  CHECK_TRUE(!fclose(output) && waitpid(child, &result.status, 0) == child);
  CHECK(WIFEXITED(result.status), "it was killed, after printing: %s", result.text);
  result.status = WEXITSTATUS(result.status);
  return result;
}

static void check_outcome(outcome got, int status, const char *text) {
  CHECK(got.status == status && strstr(got.text, text),
        "it exited with %d and printed \"%s\", "
        "not %d and \"%s\"",
        got.status, got.text, status, text);
}

static const char *const printed[][2] = {
    {"first_map", "(1, 2, 3): index 0, then 0\n"
                  "(-7, 0, 9): index 1, then -1\n"
                  "(1, 2, 3): index 0, then 0\n"
                  "(2147483647, 0, -2147483648): index 2, then 2\n"},
    {"downsample", "40000 points became 400\n"
                   "the first is the mean of 100: -0.950 -0.950 0.020\n"},
    {"integrate", " triangles, mean radius 0.50 m\n"},
    {"loop_closure", "before: the wall is off by up to 30 mm\n"
                     "after: the wall is off by up to 0 mm\n"},
    {"own_weights", "is off by 4 mm;"},
    {"import", "512 triangles at z = 0.1230 m"},
    {"regions", "the parts have all of the whole mesh's triangles\n"},
    {"lidar", " triangles, level to 0.00 m\n"},
    {"label_mesh", "95% of the vertices"},
    {"passer_by", "before: free, at: occupied, behind: unknown\n"
                  "before: free, at: free, behind: free\n"},
    {"slam", "tracked 11 of 11 frames, and moved 0.30 m to the right\n"},
    {"clearance", "clearance 0.5 m, gaining -1.0 m for each metre along z\n"
                  "clearance 1.5 m, gaining 0.0 m for each metre along z\n"},
};

TEST_BOTH(examples, print_what_they_should) {
  bool on_cpu = !is_gpu(context);
  for (size_t i = 0; i < COUNT_OF(printed); i++)
    check_outcome(run_example(printed[i][0], on_cpu), 0, printed[i][1]);
#ifdef VOXHASH_HAS_CUDA
  check_outcome(run_example("device_view", on_cpu), on_cpu ? 77 : 0,
                on_cpu ? "needs a GPU" : "1000 voxels have 600 open faces\n");
  vh_device_info gpu = {.struct_size = sizeof gpu};
  const bool has_pools = !on_cpu && vh_device_get_info(0, &gpu) == VH_OK && gpu.memory_pools;
  check_outcome(run_example("own_kernel", on_cpu), has_pools ? 0 : 77,
                has_pools ? "the wall is 30 mm away, with a weight of 23\n" : "needs a GPU");
#endif
}
