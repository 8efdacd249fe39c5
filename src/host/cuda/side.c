/* Copies that run beside the stream's work. */
#include "gpu.h"

void vh_cuda_open_side(vh_call *call, vh_side_stream *side) {
  cudaStream_t stream = NULL;
  cudaEvent_t ready = NULL;
  if (vh_cuda_check(call, cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking),
                    "creating a stream"))
    side->stream = stream;
  if (vh_cuda_check(call, cudaEventCreateWithFlags(&ready, cudaEventDisableTiming),
                    "creating an event"))
    side->ready = ready;
}

void vh_cuda_close_side(vh_call *call, vh_side_stream *side) {
  if (side->stream) vh_cuda_await_side(call, side), cudaStreamDestroy(side->stream);
  if (side->ready) cudaEventDestroy(side->ready);
}

void vh_cuda_copy_aside(vh_call *call, vh_side_stream *side, void *to, const void *from,
                        size_t bytes) {
  cudaError_t error = cudaEventRecord(side->ready, call->context->cuda.stream);
  if (error == cudaSuccess) error = cudaStreamWaitEvent(side->stream, side->ready, 0);
  if (error == cudaSuccess)
    error = cudaMemcpyAsync(to, from, bytes, cudaMemcpyDefault, side->stream);
  vh_cuda_check(call, error, "copying");
}

void vh_cuda_await_side(vh_call *call, vh_side_stream *side) {
  vh_cuda_check(call, cudaStreamSynchronize(side->stream), "copying");
}
