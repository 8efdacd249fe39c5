/* Alignment on the CPU: the shared per-pixel terms, summed in loops that vectorise. */
#include "cpu.h"

#define STRIP 320
#define PIXELS_PER_RANGE (8 * (size_t)STRIP)

typedef struct summing {
  const vh_pyramids *pyramids;
  vh_warp warp;
  uint64_t *sums; /* VH_SUMS of them, in two's complement */
} summing;

typedef struct strip_terms {
  int32_t rows[7][2 * STRIP], tallies[VH_TALLIES][STRIP];
} strip_terms;

VH_INLINE void add_strip(const strip_terms *strip, int count, int64_t *sums) {
  for (int i = 0; i < 7; i++)
    for (int j = 0; j <= VH_MIN(i, 5); j++) {
      int64_t sum = 0;
#pragma omp simd reduction(+ : sum)
      for (int k = 0; k < 2 * count; k++) sum += (int64_t)strip->rows[i][k] * strip->rows[j][k];
      sums[VH_LOWER(i, j)] += sum;
    }
  for (int i = 0; i < VH_TALLIES; i++)
    for (int k = 0; k < count; k++) sums[VH_PRODUCTS + i] += strip->tallies[i][k];
}

VH_INLINE uint64_t sum_pixels_body(const summing *job, size_t begin, size_t end) {
  const vh_warp warp = job->warp;
  const vh_texel *texels = job->pyramids->frame + warp.level.first;
  const vh_facet *facets = job->pyramids->facets + warp.first_facet;
  int64_t sums[VH_SUMS] = {0};
  for (int first = (int)begin; first < (int)end; first += STRIP) {
    const int count = VH_MIN((int)end - first, STRIP);
    strip_terms strip;
    for (int k = 0; k < count; k++) {
      const vh_terms terms = vh_pixel_terms(&warp, facets, texels + first + k, first + k);
      VH_EACH(i, 7)
      strip.rows[i][2 * k] = terms.rows[0][i], strip.rows[i][2 * k + 1] = terms.rows[1][i];
      _Pragma("GCC unroll 16") for (int i = 0; i < VH_TALLIES; i++) strip.tallies[i][k] =
          terms.tallies[i];
    }
    add_strip(&strip, count, sums);
  }
  for (int i = 0; i < VH_SUMS; i++) vh_atomic_add64(&job->sums[i], (uint64_t)sums[i]);
  return 0;
}
VH_VECTORISED(sum_pixels)

/* Leaves the last iteration's sums. Without a `call`, it keeps to this thread. */
static void iterate(const vh_call *call, const vh_alignment *job, vh_estimate *estimate,
                    double sums[VH_SUMS]) {
  const double depth = vh_mean_depth(job);
  do {
    uint64_t exact[VH_SUMS] = {0};
    const summing work = {&job->pyramids, vh_warp_of(job, estimate, depth), exact};
    const size_t pixels = vh_level_pixels(&work.warp.level);
    if (call)
      vh_cpu_for(call, sum_pixels, &work, pixels, PIXELS_PER_RANGE);
    else
      sum_pixels(&work, 0, pixels);
    for (int i = 0; i < VH_SUMS; i++) sums[i] = (double)(int64_t)exact[i];
    vh_advance(job, &work.warp, sums, estimate);
  } while (!vh_is_done(estimate, !call));
}

static uint64_t search(const void *alignment, size_t begin, size_t end) {
  const vh_alignment *job = alignment;
  for (size_t candidate = begin; candidate < end; candidate++) {
    vh_estimate estimate = vh_seed(job, (int)candidate, vh_mean_depth(job));
    double sums[VH_SUMS];
    iterate(NULL, job, &estimate, sums);
    job->work->candidates[candidate] = estimate;
  }
  return 0;
}

void vh_cpu_align(vh_call *call, const vh_alignment *job) {
  vh_cpu_for(call, search, job, VH_SEARCHERS, 1);
  vh_estimate estimate = vh_choose(job);
  double sums[VH_SUMS];
  iterate(call, job, &estimate, sums);
  vh_conclude(job, &estimate, sums);
}
