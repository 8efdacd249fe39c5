#include "gpu.h"

#include <cuda_runtime.h>

static const char *message(cudaError_t error) {
  return error ? cudaGetErrorString(error) : nullptr;
}

static __device__ void run_one(const gather_job *job, size_t i) { gather_one(job, i); }
static __device__ void run_one(const view_job *job, size_t i) { view_one(job, i); }
static __device__ void run_one(const rule_job *job, size_t i) { rule_one(job, i); }

template <class Job> static __global__ void run_all(Job job, size_t count) {
  size_t i = blockIdx.x * (size_t)blockDim.x + threadIdx.x;
  if (i < count) run_one(&job, i);
}

template <class Job> static const char *launch(const Job *job, size_t count) {
  run_all<<<(unsigned)(count / 256 + 1), 256>>>(*job, count);
  cudaError_t error = cudaGetLastError();
  return message(error ? error : cudaStreamSynchronize(nullptr));
}

const char *gpu_gather(const gather_job *job, size_t count) { return launch(job, count); }
const char *gpu_rule(const rule_job *job, size_t count) { return launch(job, count); }
const char *gpu_view(const view_job *job, size_t count) { return launch(job, count); }

const char *gpu_stream_create(void **stream) {
  return message(cudaStreamCreateWithFlags((cudaStream_t *)stream, cudaStreamNonBlocking));
}

const char *gpu_stream_destroy(void *stream) {
  return message(cudaStreamDestroy((cudaStream_t)stream));
}

const char *gpu_capture_begin(void *stream) {
  return message(cudaStreamBeginCapture((cudaStream_t)stream, cudaStreamCaptureModeGlobal));
}

static const char *find_allocation(cudaGraph_t graph) {
  cudaGraphNode_t nodes[1024];
  size_t count = sizeof nodes / sizeof nodes[0];
  cudaError_t error = cudaGraphGetNodes(graph, nodes, &count);
  for (size_t i = 0; i < count && !error; i++) {
    cudaGraphNodeType type;
    error = cudaGraphNodeGetType(nodes[i], &type);
    if (!error && (type == cudaGraphNodeTypeMemAlloc || type == cudaGraphNodeTypeMemFree))
      return "the captured work allocates or frees memory";
  }
  return message(error);
}

const char *gpu_capture_end(void *stream, void **graph) {
  cudaGraph_t captured;
  if (cudaError_t error = cudaStreamEndCapture((cudaStream_t)stream, &captured))
    return message(error);
  const char *problem = find_allocation(captured);
  if (!problem) problem = message(cudaGraphInstantiate((cudaGraphExec_t *)graph, captured, 0));
  cudaGraphDestroy(captured);
  return problem;
}

const char *gpu_graph_launch(void *graph, void *stream) {
  return message(cudaGraphLaunch((cudaGraphExec_t)graph, (cudaStream_t)stream));
}

const char *gpu_graph_destroy(void *graph) {
  return message(cudaGraphExecDestroy((cudaGraphExec_t)graph));
}
