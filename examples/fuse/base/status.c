#include "status.h"

bool succeeded(vh_status status, const char *task, failure *why) {
  const bool too_large = status == VH_ERROR_OUT_OF_MEMORY || status == VH_ERROR_FULL;
  if (status == VH_OK) return true;
  const char *cure =
      status == VH_ERROR_BUDGET ? " (raise --memory or --voxel)"
      : too_large ? " (a larger --voxel needs less memory, and --memory moves blocks to the host)"
                  : "";
  return FAIL(why, "cannot %s: %s%s", task, vh_last_error(), cure);
}
