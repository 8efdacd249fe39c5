#include "status.h"

#include <stdio.h>
#include <string.h>

static _Thread_local char message[VH_MESSAGE_BYTES];

const char *vh_version(void) { return VH_VERSION; }

const char *vh_last_error(void) { return message; }

const char *vh_status_name(vh_status status) {
  switch (status) {
  case VH_OK: return "ok";
  case VH_ERROR_INVALID_ARGUMENT: return "invalid argument";
  case VH_ERROR_OUT_OF_MEMORY: return "out of memory";
  case VH_ERROR_FULL: return "full";
  case VH_ERROR_NO_DEVICE: return "no usable device";
  case VH_ERROR_CAPTURE: return "cannot be captured";
  case VH_ERROR_CUDA: return "CUDA error";
  case VH_ERROR_IO: return "input or output error";
  case VH_ERROR_FORMAT: return "bad file";
  case VH_ERROR_PINNED: return "pinned";
  case VH_ERROR_BUDGET: return "budget too small";
  }
  return "unknown status";
}

vh_status vh_fail_list(vh_status status, const char *format, va_list arguments) {
  vsnprintf(message, sizeof message, format, arguments);
  return status;
}

vh_status vh_fail(vh_status status, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  vh_fail_list(status, format, arguments);
  va_end(arguments);
  return status;
}

static vh_status read_size(const void *theirs, const char *type, size_t *size) {
  const size_t largest = 4096; /* no struct will grow to this, so it is garbage */
  memcpy(size, theirs, sizeof *size);
  VH_REQUIRE(*size >= sizeof *size && *size <= largest && *size % sizeof *size == 0,
             "%s has a struct_size of %zu; set it to sizeof(%s)", type, *size, type);
  return VH_OK;
}

vh_status vh_read_struct(void *ours, size_t our_size, const void *theirs, const char *type) {
  size_t size = 0;
  memset(ours, 0, our_size);
  if (theirs) {
    VH_TRY(read_size(theirs, type, &size));
    for (size_t i = our_size; i < size; i++)
      VH_REQUIRE(!((const char *)theirs)[i],
                 "%s sets a field that voxhash " VH_VERSION " lacks; link a later version", type);
    memcpy(ours, theirs, size < our_size ? size : our_size);
  }
  memcpy(ours, &our_size, sizeof our_size);
  return VH_OK;
}

vh_status vh_write_struct(void *theirs, const void *ours, size_t our_size, const char *type) {
  size_t size = 0;
  VH_REQUIRE(theirs, "the %s to fill is NULL", type);
  VH_TRY(read_size(theirs, type, &size));
  memset(theirs, 0, size);
  memcpy(theirs, ours, size < our_size ? size : our_size);
  memcpy(theirs, &size, sizeof size);
  return VH_OK;
}
