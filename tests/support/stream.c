#include "stream.h"

#ifdef VOXHASH_HAS_CUDA
#include <cuda_runtime_api.h>
#include <time.h>

static void doze(void *unused) {
  (void)unused;
  nanosleep(&(struct timespec){.tv_nsec = 30000000}, NULL);
}
#define ON_GPU(context, call) CHECK_TRUE(!is_gpu(context) || (call) == cudaSuccess)
#else
#define ON_GPU(context, call) ((void)(context), (void)stream)
#endif

void delay_stream(const vh_context *context, void *stream) {
  ON_GPU(context, cudaLaunchHostFunc(stream, doze, NULL));
}

void await_stream(const vh_context *context, void *stream) {
  ON_GPU(context, cudaStreamSynchronize(stream));
}
