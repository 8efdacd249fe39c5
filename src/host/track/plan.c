#include "plan.h"

/* A stage runs at the finest level of at most `pixels`: for a 640 x 480 frame, 20 x 15 twice and
 * then each level up to 320 x 240. Colour counts for less as the pixels shrink, since blur, rolling
 * shutter and poor registration move it by several of the finest. */
static const struct {
  uint32_t pixels;
  int iterations;
  float color_weight, settled;
} schedule[VH_STAGES] = {{512, 4, 0.03f, 0.05f},   {512, 8, 0.03f, 0.02f},
                         {2048, 4, 0.03f, 0.02f},  {VH_SURVEY_PIXELS, 8, 0.025f, 0.02f},
                         {32768, 6, 0.02f, 0.02f}, {VH_TRACK_PIXELS, 4, 0.015f, 0.04f}};

/* Leaves out the last rows and columns that make no whole square. */
static vh_camera shrunk(const vh_camera *camera, int side) {
  return (vh_camera){.width = camera->width / side,
                     .height = camera->height / side,
                     .fx = camera->fx / side,
                     .fy = camera->fy / side,
                     .cx = (camera->cx + 0.5) / side - 0.5,
                     .cy = (camera->cy + 0.5) / side - 0.5};
}

static vh_level level_of(vh_camera camera, uint32_t first) {
  return (vh_level){.width = camera.width,
                    .height = camera.height,
                    .first = first,
                    .fx = (float)camera.fx,
                    .fy = (float)camera.fy,
                    .cx = (float)camera.cx,
                    .cy = (float)camera.cy,
                    .inverse_fx = (float)(1 / camera.fx),
                    .inverse_fy = (float)(1 / camera.fy)};
}

int vh_plan_alignment(const vh_camera *camera, vh_alignment *job, vh_camera *finest) {
  int side = 1;
  while ((camera->width / side) * (camera->height / side) > VH_TRACK_PIXELS) side++;
  *finest = shrunk(camera, side);

  vh_level *levels = job->pyramids.levels, *last = levels;
  *last = level_of(*finest, 0);
  for (int i = 1; i < VH_TRACK_LEVELS && vh_level_pixels(last) > schedule[0].pixels &&
                  VH_MIN(last->width, last->height) >= 2;
       i++, last++)
    levels[i] = level_of(shrunk(finest, 1 << i), last->first + vh_level_pixels(last));
  job->pyramids.level_count = (int)(last - levels) + 1;

  for (int i = 0; i < VH_STAGES; i++) {
    const vh_level *level = levels;
    while (level < last && vh_level_pixels(level) > schedule[i].pixels) level++;
    job->stages[i] =
        (vh_stage){(int)(level - levels), VH_MIN(schedule[i].iterations, VH_MOST_ITERATIONS),
                   schedule[i].color_weight, schedule[i].settled};
  }
  job->pyramids.own_level = job->stages[VH_SEARCH_STAGES].level;
  job->pyramids.own_first = last->first + vh_level_pixels(last);
  return side;
}
