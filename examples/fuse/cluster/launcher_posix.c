#define _GNU_SOURCE /* NOLINT: glibc's own switch, for sched_getaffinity */
#include "launcher.h"

#include "base/system.h"

#include <dlfcn.h>
#include <fcntl.h>
#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <time.h>
#include <unistd.h>

static int number_in(const char *variable) {
  const char *text = variable ? getenv(variable) : NULL;
  return text && *text ? (int)strtol(text, NULL, 10) : -1;
}

launch read_launch(void) {
  /* Open MPI's mpirun; MPICH's and Intel's; Slurm's srun; any other that speaks PMIx. */
  static const char *const variables[][2] = {{"OMPI_COMM_WORLD_RANK", "OMPI_COMM_WORLD_SIZE"},
                                             {"PMI_RANK", "PMI_SIZE"},
                                             {"SLURM_PROCID", "SLURM_STEP_NUM_TASKS"},
                                             {"PMIX_RANK", NULL}};
  const char *wanted = getenv("VOXHASH_MPI");
  const bool alone = wanted && strcmp(wanted, "0") == 0;
  for (size_t i = 0; !alone && i < sizeof variables / sizeof *variables; i++) {
    const int rank = number_in(variables[i][0]), count = number_in(variables[i][1]);
    if (rank >= 0 && (count > rank || !variables[i][1]))
      return (launch){rank, count > 0 ? count : 0};
  }
  return (launch){0, 1};
}

#ifdef TRANSPORT_FROM_PROGRAM
const transport *load_transport(failure *why) {
  char path[PATH_BYTES + sizeof TRANSPORT_FROM_PROGRAM] = "";
  char *slash = readlink("/proc/self/exe", path, PATH_BYTES - 1) > 0 ? strrchr(path, '/') : NULL;
  memcpy(slash ? slash + 1 : path, TRANSPORT_FROM_PROGRAM, sizeof TRANSPORT_FROM_PROGRAM);
  void *module = dlopen(path, RTLD_NOW | RTLD_GLOBAL); /* MPI's own plugins need its symbols */
  const transport *found = module ? dlsym(module, TRANSPORT_SYMBOL) : NULL;
  if (!found) describe_failure(why, "MPI cannot be loaded (%s)", dlerror());
  return found;
}
#else
const transport *load_transport(failure *why) {
  describe_failure(why, "this build has no MPI (install libopenmpi-dev and build again)");
  return NULL;
}
#endif

int launcher_terminal_columns(void) {
  char link[64], target[64] = "";
  snprintf(link, sizeof link, "/proc/%ld/fd/2", (long)getppid());
  if (readlink(link, target, sizeof target - 1) < 0 ||
      !(after_prefix(target, "/dev/pts/") || after_prefix(target, "/dev/tty")))
    return 0;
  const int terminal = open(target, O_RDONLY | O_NOCTTY | O_NONBLOCK);
  if (terminal < 0) return 0;
  const int columns = terminal_columns(terminal);
  close(terminal);
  return columns;
}

seat own_seat(void) {
  seat own = {.machine_cores = (int)sysconf(_SC_NPROCESSORS_ONLN)};
  gethostname(own.host, sizeof own.host - 1);
  for (int core = 0; core < own.machine_cores && core < MAX_CORES; core++)
    own.cores[core / 8] |= 1U << core % 8;
#ifdef CPU_COUNT
  _Static_assert(sizeof(cpu_set_t) == sizeof own.cores, "a set has a bit for each core");
  cpu_set_t allowed;
  if (sched_getaffinity(0, sizeof allowed, &allowed) == 0)
    memcpy(own.cores, &allowed, sizeof allowed);
#endif
  return own;
}

void nap(void) { nanosleep(&(struct timespec){.tv_nsec = 500000}, NULL); }
