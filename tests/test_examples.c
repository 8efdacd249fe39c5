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
  path program = beside_executable(name);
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

TEST_BOTH(examples, print_what_they_should) {
  bool on_cpu = !is_gpu(context);
  check_outcome(run_example("voxhash-example-first_map", on_cpu), 0,
                "(1, 2, 3): index 0, then 0\n"
                "(-7, 0, 9): index 1, then -1\n"
                "(1, 2, 3): index 0, then 0\n"
                "(2147483647, 0, -2147483648): index 2, then 2\n");
  check_outcome(run_example("voxhash-example-downsample", on_cpu), 0,
                "40000 points became 400\n"
                "the first is the mean of 100: -0.950 -0.950 0.020\n");
  check_outcome(run_example("voxhash-example-integrate", on_cpu), 0,
                " triangles, mean radius 0.50 m\n");
  check_outcome(run_example("voxhash-example-loop_closure", on_cpu), 0,
                "before: the wall is off by up to 30 mm\n"
                "after: the wall is off by up to 0 mm\n");
  check_outcome(run_example("voxhash-example-own_weights", on_cpu), 0, "is off by 4 mm;");
  check_outcome(run_example("voxhash-example-import", on_cpu), 0, "512 triangles at z = 0.1230 m");
  check_outcome(run_example("voxhash-example-regions", on_cpu), 0,
                "the parts have all of the whole mesh's triangles\n");
  check_outcome(run_example("voxhash-example-lidar", on_cpu), 0, " triangles, level to 0.00 m\n");
  check_outcome(run_example("voxhash-example-label_mesh", on_cpu), 0, "95% of the vertices");
  check_outcome(run_example("voxhash-example-passer_by", on_cpu), 0,
                "before: free, at: occupied, behind: unknown\n"
                "before: free, at: free, behind: free\n");
  check_outcome(run_example("voxhash-example-slam", on_cpu), 0,
                "tracked 11 of 11 frames, and moved 0.30 m to the right\n");
  check_outcome(run_example("voxhash-example-clearance", on_cpu), 0,
                "clearance 0.5 m, gaining -1.0 m for each metre along z\n"
                "clearance 1.5 m, gaining 0.0 m for each metre along z\n");
#ifdef VOXHASH_HAS_CUDA
  check_outcome(run_example("voxhash-example-device_view", on_cpu), on_cpu ? 77 : 0,
                on_cpu ? "needs a GPU" : "1000 voxels have 600 open faces\n");
  vh_device_info gpu = {.struct_size = sizeof gpu};
  const bool has_pools = !on_cpu && vh_device_get_info(0, &gpu) == VH_OK && gpu.memory_pools;
  check_outcome(run_example("voxhash-example-own_kernel", on_cpu), has_pools ? 0 : 77,
                has_pools ? "the wall is 30 mm away, with a weight of 23\n" : "needs a GPU");
#endif
}
