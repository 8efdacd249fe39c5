#include "squeeze.h"

enum { LIMIT = 64 << 20, GRAIN = 256 };

vh_context *open_limited(const vh_context *like) {
  return open_context(
      (vh_context_options){.device = info_of(like).device, .memory_limit_bytes = LIMIT});
}

size_t squeeze(vh_context *limited, vh_status (*attempt)(void *subject),
               void (*check_unchanged)(void *subject), void *subject) {
  size_t failures = 0, grains_per_step = is_gpu(limited) ? 3 : 12;
  for (size_t room = 0;; room += GRAIN * (1 + room / GRAIN / grains_per_step), failures++) {
    step("%zu bytes free", room);
    size_t spare = (LIMIT - info_of(limited).bytes_in_use) / GRAIN * GRAIN;
    CHECK(room < spare, "the call still fails: %s", vh_last_error());
    vh_buffer ballast;
    OK(vh_buffer_create(limited, spare - room, &ballast));
    vh_status status = attempt(subject);
    vh_buffer_destroy(limited, &ballast);
    CHECK_TRUE(info_of(limited).peak_bytes <= LIMIT);
    if (status == VH_OK) return failures;
    CHECK_STATUS(status, VH_ERROR_OUT_OF_MEMORY);
    check_unchanged(subject);
  }
}
