#include "options.h"

#include "building.h"
#include "system.h"

#include "text.h"

#include <ctype.h>
#include <limits.h>
#include <math.h>
#include <stdlib.h>
#include <string.h>

const char fuse_help[] =
    "Usage: voxhash-fuse [DIR] -o FILE.ply [OPTION]...\n"
    "Fuses RGB-D frames into a coloured triangle mesh.\n"
    "\n"
    "DIR holds frame-N.depth.png, frame-N.pose.txt and, if there is colour,\n"
    "frame-N.color.png or .jpg, as in 7-Scenes and 3DMatch. Without DIR or --load, a\n"
    "built-in synthetic room is fused.\n"
    "\n"
    "  -o, --output FILE      the mesh, as binary PLY\n"
    "      --preview FILE     a shaded view of the result, as PNG\n"
    "      --trajectory FILE  the pose of each fused frame, in TUM's format\n"
    "      --save FILE        the grid, to go on from later\n"
    "      --load FILE        start from a saved grid\n"
    "      --track            find the poses; those in DIR give only a start and a check\n"
    "      --rooms N          in place of DIR, a walk through a building of N rooms\n"
    "      --voxel M          voxel size in metres (default 0.01)\n"
    "      --max-depth M      ignore depth beyond this many metres (default 4)\n"
    "      --min-views N      mesh only voxels that N frames saw (default 1)\n"
    "      --device D         auto, cpu, cuda or cuda:N (default auto: a GPU if one works)\n"
    "      --json             print the summary as JSON\n"
    "  -h, --help             print this text\n"
    "      --version          print the version\n"
    "\n"
    "Examples:\n"
    "  voxhash-fuse -o room.ply\n"
    "  voxhash-fuse scans/kitchen -o kitchen.ply --voxel 0.005 --min-views 3\n"
    "  voxhash-fuse scans/walk -o walk.ply --track --trajectory walk.txt --save walk.vhg\n"
    "  voxhash-fuse --load walk.vhg --preview walk.png\n"
    "\n"
    "Exit status: 0 for success, 1 for a failed job, 2 for wrong usage. Ctrl-C\n"
    "stops early, writes what was fused, and gives 130.\n";

static bool parse_length(const char *text, double *metres) {
  char *end = NULL;
  *metres = strtod(text, &end);
  return !*end && isfinite(*metres) && *metres > 0;
}

static bool parse_count(const char *text, int least, int most, int *count) {
  char *end = NULL;
  const long long value = strtoll(text, &end, 10);
  if (!isdigit((unsigned char)*text) || *end || value < least || value > most) return false;
  *count = (int)value;
  return true;
}

static bool set_output(const char *value, fuse_options *options) {
  /* PLY under one of these names would only puzzle the program that opens it. */
  static const char *const other_formats[] = {".obj", ".stl", ".off", ".glb", ".gltf"};
  const char *extension = strrchr(value, '.');
  for (size_t i = 0; extension && i < sizeof other_formats / sizeof *other_formats; i++)
    if (is_word(extension, other_formats[i])) return false;
  options->output = value;
  return *value != 0;
}

static bool set_trajectory(const char *value, fuse_options *options) {
  return *(options->trajectory = value) != 0;
}

static bool set_save(const char *value, fuse_options *options) {
  return *(options->save = value) != 0;
}

static bool set_load(const char *value, fuse_options *options) {
  return *(options->load = value) != 0;
}

static bool set_preview(const char *value, fuse_options *options) {
  const char *extension = strrchr(value, '.');
  options->preview = value;
  return *value && (!extension || strchr(extension, '/') || is_word(extension, ".png"));
}

static bool set_voxel(const char *value, fuse_options *options) {
  options->has_voxel_size = true;
  return parse_length(value, &options->voxel_size_m) && options->voxel_size_m >= 1e-6 &&
         options->voxel_size_m <= 1e3;
}

static bool set_max_depth(const char *value, fuse_options *options) {
  return parse_length(value, &options->max_depth_m);
}

static bool set_min_views(const char *value, fuse_options *options) {
  return parse_count(value, 1, 65535, &options->min_views);
}

static bool set_rooms(const char *value, fuse_options *options) {
  return parse_count(value, 1, BUILDING_MAX_ROOMS, &options->rooms);
}

static bool set_device(const char *value, fuse_options *options) {
  options->device_argument = value;
  options->ordinal = 0;
  options->device = is_word(value, "auto")  ? VH_DEVICE_AUTO
                    : is_word(value, "cpu") ? VH_DEVICE_CPU
                                            : VH_DEVICE_CUDA;
  if (options->device != VH_DEVICE_CUDA || is_word(value, "cuda")) return true;
  const char *ordinal = after_prefix(value, "cuda:");
  return ordinal && parse_count(ordinal, 0, INT_MAX, &options->ordinal);
}

typedef struct valued_option {
  const char *name;
  bool (*set)(const char *value, fuse_options *options);
  const char *expects;
} valued_option;

static const valued_option valued_options[] = {
    {"-o", set_output, "the name of a PLY file"},
    {"--output", set_output, "the name of a PLY file"},
    {"--preview", set_preview, "the name of a PNG file"},
    {"--trajectory", set_trajectory, "the name of a text file"},
    {"--save", set_save, "the name of a grid file"},
    {"--load", set_load, "the name of a grid file"},
    {"--voxel", set_voxel, "a size in metres from 1e-6 to 1000, such as 0.01"},
    {"--max-depth", set_max_depth, "a positive distance in metres, such as 4"},
    {"--min-views", set_min_views, "a whole number from 1 to 65535"},
    {"--rooms", set_rooms, "a whole number from 1 to 1000000"},
    {"--device", set_device, "auto, cpu, cuda or cuda:N"},
};

/* Takes "NAME=VALUE" or "NAME VALUE" at argv[*at], and leaves *at on the last word that it used. */
static bool parse_valued(char **argv, int *at, fuse_options *options, failure *why) {
  const char *word = argv[*at];
  const size_t length = strcspn(word, "=");
  for (size_t i = 0; i < sizeof valued_options / sizeof *valued_options; i++) {
    const valued_option *option = &valued_options[i];
    if (strlen(option->name) != length || strncmp(word, option->name, length) != 0) continue;
    const char *value = word[length] ? word + length + 1 : argv[++*at];
    if (!value || after_prefix(value, "--"))
      return FAIL(why, "%s needs %s", option->name, option->expects);
    return option->set(value, options) ||
           FAIL(why, "%s needs %s, not \"%s\"", option->name, option->expects, value);
  }
  return FAIL(why, "unknown option %s; see voxhash-fuse --help", word);
}

/* Only --save may replace the file that --load reads. */
static bool check_files(const fuse_options *options, failure *why) {
  const char *const files[] = {options->output, options->preview, options->trajectory,
                               options->save, options->load};
  for (int i = 0; i < 3; i++)
    for (int j = i + 1; j < 5; j++)
      if (files[i] && files[j] && is_same_file(files[i], files[j]))
        return FAIL(why, "%s: two options name this file; give each its own", files[i]);
  if (options->rooms && options->folder)
    return FAIL(why, "--rooms makes its own frames; leave out either it or the folder");
  if (options->load && !options->folder && !options->rooms &&
      (options->track || options->trajectory))
    return FAIL(why, "--track and --trajectory need frames; with --load, name their folder");
  return options->output || options->preview || options->trajectory || options->save ||
         FAIL(why, "name the output with -o FILE.ply; see voxhash-fuse --help");
}

bool parse_options(int argc, char **argv, fuse_options *options, failure *why) {
  *options = (fuse_options){
      .voxel_size_m = 0.01, .max_depth_m = 4, .min_views = 1, .device_argument = "auto"};
  bool options_ended = false;
  for (int i = 1; i < argc; i++) {
    const char *word = argv[i];
    if (options_ended || word[0] != '-') {
      if (options->folder)
        return FAIL(why, "expected one folder, but got \"%s\" and \"%s\"", options->folder, word);
      if (!*word) return FAIL(why, "the name of the folder is empty");
      options->folder = word;
    } else if (strcmp(word, "--") == 0) {
      options_ended = true;
    } else if (strcmp(word, "--track") == 0) {
      options->track = true;
    } else if (strcmp(word, "--json") == 0) {
      options->json = true;
    } else if (strcmp(word, "--help") == 0 || strcmp(word, "-h") == 0) {
      options->help = true;
    } else if (strcmp(word, "--version") == 0) {
      options->version = true;
    } else if (!parse_valued(argv, &i, options, why)) {
      return false;
    }
  }
  return options->help || options->version || check_files(options, why);
}
