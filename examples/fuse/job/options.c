#include "options.h"

#include "base/system.h"
#include "formats/formats.h"

#include <string.h>

typedef struct option {
  const char *name;     /* or a heading for --help, if there is nothing else */
  const char *argument; /* NULL for a switch, whose field is a bool */
  const char *help;     /* up to 52 columns a line */
  size_t field;
  value_parser *parse;
  const char *expects; /* completes "--name needs" */
  bool is_output;      /* it names a file that the run writes */
  const char *alias;
} option;

static bool parse_mesh_path(const char *text, void *field) {
  return mesh_format_of(text) && parse_path(text, field);
}

#define FIELD(name) offsetof(fuse_options, name)

static const option table[] = {
    {"Output"},
    {"--output", "FILE", "the mesh, as .ply, .obj or .glb (binary glTF)", FIELD(output),
     parse_mesh_path, "the name of a .ply, .obj or .glb file", .is_output = true, .alias = "-o"},
    {"--points", NULL, "write the surface as points, without triangles", FIELD(points)},
    {"--preview", "FILE", "a shaded view of the result, as PNG", FIELD(preview), parse_png_path,
     "the name of a PNG file", .is_output = true},
    {"--trajectory", "FILE", "the pose of each fused frame, in TUM's format", FIELD(trajectory),
     parse_path, "the name of a text file", .is_output = true},
    {"--save", "FILE", "the grid, to go on from later", FIELD(save), parse_path,
     "the name of a grid file", .is_output = true},

    {"Input"},
    {"--frames", "FIRST:LAST:STEP",
     "only these, counted from 0; LAST is included, and\nany part may be left out",
     FIELD(input.frames), parse_frame_range,
     "FIRST:LAST:STEP with FIRST up to LAST, such as 0:99:2"},
    {"--invert-poses", NULL, "the poses are world to camera", FIELD(input.convention.is_inverted)},
    {"--opengl-poses", NULL, "their camera has y up and z backward",
     FIELD(input.convention.has_opengl_axes)},
    {"--pose-scale", "N", "their units in a metre, such as 1000 (default 1)",
     FIELD(input.convention.units_per_m), parse_positive,
     "the poses' units in a metre, such as 1000"},
    {"--world-clouds", NULL,
     "point clouds are in the world's frame already, and\nposes only tell where the sensor was",
     FIELD(input.world_clouds)},
    {"--no-checks", NULL, "fuse even if the calibration or the poses seem wrong",
     FIELD(input.skip_checks)},
    {"--load", "FILE", "start from a saved grid", FIELD(load), parse_path,
     "the name of a grid file"},
    {"--track", NULL, "find the poses; recorded ones give only a start\nand a check",
     FIELD(input.track)},
    {"--rooms", "N", "in place of DIR, a walk through a synthetic\nbuilding of N rooms",
     FIELD(input.rooms), parse_room_count, "a whole number from 1 to 10000"},

    {"For any other layout, or to override one (files pair in numeric order)"},
    {"--depth", "DIR", "16-bit PNG depth images", FIELD(input.depth_folder), parse_path,
     "a folder of depth images"},
    {"--color", "DIR", "PNG or JPEG images, registered to the depth", FIELD(input.color_folder),
     parse_path, "a folder of colour images"},
    {"--poses", "FILE",
     "camera to world: 4x4 or 3x4 matrices, or lines of\n[time] tx ty tz qx qy qz qw",
     FIELD(input.poses), parse_path, "a file or a folder of poses"},
    {"--intrinsics", "fx,fy,cx,cy|FILE", "in pixels, or a file with a camera matrix or JSON",
     FIELD(input.intrinsics), parse_camera,
     "fx,fy,cx,cy in pixels, such as 525,525,319.5,239.5, or a file"},
    {"--depth-scale", "N", "depth units in a metre, such as 1000 or 5000",
     FIELD(input.depth_units_per_m), parse_positive, "the depth units in a metre, such as 1000"},

    {"Fusion"},
    {"--voxel", "M", "voxel size in metres (default 0.015; for point\nclouds, one that suits them)",
     FIELD(voxel_size_m), parse_voxel_size, "a size in metres from 1e-6 to 1000, such as 0.01"},
    {"--max-depth", "M",
     "ignore readings beyond this many metres (default 4;\n50 for KITTI, 4000 voxels for PLY "
     "clouds)",
     FIELD(max_depth_m), parse_positive, "a positive distance in metres, such as 4"},
    {"--min-views", "N", "mesh only voxels that N frames saw (default 1)", FIELD(min_views),
     parse_sample_count, "a whole number from 1 to 65535"},

    {"Scenes that move"},
    {"--carve", NULL, "fade what later frames see through", FIELD(carve)},
    {"--max-weight", "N", "keep at most N samples in a voxel (default 32 with\n--carve)",
     FIELD(max_weight), parse_weight_cap, "a whole number from 2 to 65535"},
    {"--decay", "N", "halve all samples after every N frames", FIELD(decay_frames),
     parse_sample_count, "a whole number of frames from 1 to 65535"},
    {"--free-space", NULL, "record the space that frames see through, for --save",
     FIELD(free_space)},

    {"Labels and features (a file for each frame, or for some by number)"},
    {"--labels", "DIR", "PNG or .npy images of any size; for point clouds,\n.npy or .label",
     FIELD(input.value_folders[VH_CHANNEL_LABELS]), parse_path, "a folder of label images"},
    {"--classes", "N", "labels are 0 to N - 1; others count as none", FIELD(channels.classes),
     parse_class_count, "a whole number from 1 to 4096"},
    {"--features", "DIR", ".npy floats: height x width x components",
     FIELD(input.value_folders[VH_CHANNEL_FEATURES]), parse_path, "a folder of .npy files"},
    {"--feature-range", "X", "clamp components to +-X (default: all are within 1)",
     FIELD(channels.feature_range), parse_positive, "the greatest size of a component, such as 8"},
    {"--cell", "N", "keep them for cubes of 1, 2 or 4 voxels (default 1)",
     FIELD(channels.cell_voxels), parse_cell_side, "1, 2 or 4 voxels"},

    {"Distances"},
    {"--slice", "FILE", "a plane of the distance field, as 16-bit PNG,\nand its place in FILE.json",
     FIELD(slice), parse_slice_path, "a name that ends in .png", .is_output = true},
    {"--slice-at", "AXIS=M",
     "the plane, such as z=0.5, or a span, z=0.5:1.2\n(default: level with the sensor)",
     FIELD(slice.plane), parse_plane, "a plane such as z=0.5, or a rising span such as z=0.5:1.2"},
    {"--slice-range", "M", "the largest distance (default 2, but 10 to 100\nvoxels)",
     FIELD(slice.range_m), parse_positive, "a positive distance in metres, such as 2"},
    {"--occupancy", "FILE",
     "the same pixels as PNG: free is white, occupied\nblack and unknown grey", FIELD(occupancy),
     parse_png_path, "the name of a PNG file", .is_output = true},

    {"Running"},
    {"--device", "D", "auto, cpu, cuda or cuda:N (default auto: a GPU if\none works)",
     FIELD(device), parse_device, "auto, cpu, cuda or cuda:N"},
    {"--memory", "SIZE",
     "the most that the grid holds on its device, such as\n48M or 6G; the rest moves to host "
     "memory",
     FIELD(memory_bytes), parse_byte_count,
     "a number of bytes, with K, M, G or T, such as 48M or 1.5G"},
    {"--json", NULL, "print the summary as JSON", FIELD(json)},
    {"--quiet", NULL, "print only errors, and --json if it is given", FIELD(quiet), .alias = "-q"},
    {"--help", NULL, "print this text", FIELD(help), .alias = "-h"},
    {"--version", NULL, "print the version", FIELD(version)},
};

static const option *const table_end = table + sizeof table / sizeof *table;

static const fuse_options defaults = {.min_views = 1, .device.argument = "auto"};

/* ---- Help ---- */

static const char introduction[] =
    "Usage: voxhash-fuse [DIR] -o FILE.ply [OPTION]...\n"
    "Fuses a recording into a coloured triangle mesh.\n"
    "\n"
    "DIR is a folder as it was downloaded or recorded: 7-Scenes, 3DMatch, TUM RGB-D,\n"
    "ICL-NUIM, Redwood, Open3D, Replica, ScanNet, KITTI odometry or PLY point clouds.\n"
    "Images without poses are tracked.\n"
    "Without DIR, --depth or --load, a built-in synthetic room is fused.\n";

static const char examples[] =
    "\n"
    "Examples:\n"
    "  voxhash-fuse -o room.ply\n"
    "  voxhash-fuse scans/kitchen -o kitchen.ply --voxel 0.005 --min-views 3\n"
    "  voxhash-fuse walk -o walk.ply --track --trajectory walk.txt --save walk.vhg\n"
    "  voxhash-fuse --depth d --color rgb --poses poses.txt -o scan.ply \\\n"
    "               --intrinsics 525,525,319.5,239.5 --depth-scale 1000\n"
    "  voxhash-fuse kitti/sequences/07 -o street.glb\n"
    "  voxhash-fuse --load walk.vhg --preview walk.png\n"
    "  mpirun -n 8 --bind-to none voxhash-fuse scans/hall -o hall.ply\n"
    "\n"
    "Exit status: 0 for success, 1 for a failed job, 2 for wrong usage. Ctrl-C\n"
    "stops early, writes what was fused, and gives 130.\n";

static void print_option(FILE *to, const option *entry) {
  enum { HELP_COLUMN = 27 };
  int column =
      fprintf(to, "  %2s%c %s %s", entry->alias ? entry->alias : "", entry->alias ? ',' : ' ',
              entry->name, entry->argument ? entry->argument : "");
  if (column >= HELP_COLUMN) fputc('\n', to), column = 0;
  for (const char *line = entry->help; *line; column = 0) {
    const size_t length = strcspn(line, "\n");
    fprintf(to, "%*s%.*s\n", HELP_COLUMN - column, "", (int)length, line);
    line += length + (line[length] != 0);
  }
}

void print_help(FILE *to) {
  fputs(introduction, to);
  for (const option *entry = table; entry < table_end; entry++) {
    if (entry->help)
      print_option(to, entry);
    else
      fprintf(to, "\n%s:\n", entry->name);
  }
  fputs(examples, to);
}

/* ---- Parsing ---- */

const char *input_name(const fuse_options *options) {
  return options->input.folder ? options->input.folder : options->input.depth_folder;
}

bool has_frames(const fuse_options *options) {
  return !options->load || input_name(options) || options->input.rooms;
}

const char *output_path(const fuse_options *options, int index) {
  for (const option *entry = table; entry < table_end; entry++) {
    if (!entry->is_output) continue;
    const char *path = *(const char *const *)((const char *)options + entry->field);
    if (path && index-- == 0) return path;
  }
  return options->slice.file && index == 0 ? options->slice.placement : NULL;
}

static bool is_spelled(const char *name, const char *word, size_t length) {
  return name && strlen(name) == length && strncmp(word, name, length) == 0;
}

/* Takes "NAME=VALUE" or "NAME VALUE" at argv[*at], and leaves *at on the last word that it used. */
static bool parse_option(char **argv, int *at, fuse_options *options, failure *why) {
  const char *word = argv[*at];
  const int length = (int)strcspn(word, "=");
  const option *entry = table;
  while (!is_spelled(entry->name, word, length) && !is_spelled(entry->alias, word, length))
    if (++entry == table_end) return FAIL(why, "unknown option %s; see voxhash-fuse --help", word);

  void *field = (char *)options + entry->field;
  if (!entry->argument) {
    *(bool *)field = true;
    return !word[length] || FAIL(why, "%.*s takes no value", length, word);
  }
  const char *value = word[length] ? word + length + 1 : argv[++*at];
  if (!value || after_prefix(value, "--"))
    return FAIL(why, "%.*s needs %s", length, word, entry->expects);
  return entry->parse(value, field) ||
         FAIL(why, "%.*s needs %s, not \"%s\"", length, word, entry->expects, value);
}

/* Only --save may replace the file that --load reads. */
static bool check_files(const fuse_options *options, failure *why) {
  for (int i = 0; output_path(options, i); i++) {
    const char *path = output_path(options, i);
    bool is_shared = options->load && path != options->save && is_same_file(path, options->load);
    for (int j = 0; j < i; j++) is_shared |= is_same_file(path, output_path(options, j));
    if (is_shared) return FAIL(why, "%s: two options name this file; give each its own", path);
  }
  return output_path(options, 0) ||
         FAIL(why, "name the output with -o FILE.ply; see voxhash-fuse --help");
}

/* Options that are sound each by itself, but not together. */
static bool check_combination(const fuse_options *options, failure *why) {
  const recording_options *input = &options->input;
  const char *needs_files = input->color_folder             ? "--color"
                            : input->poses                  ? "--poses"
                            : input->intrinsics             ? "--intrinsics"
                            : input->depth_units_per_m != 0 ? "--depth-scale"
                            : input->world_clouds           ? "--world-clouds"
                                                            : convention_option(input->convention);
  if (needs_files && !input_name(options))
    return FAIL(why, "%s needs frames; name a folder, or give --depth DIR", needs_files);
  if (options->input.rooms && input_name(options))
    return FAIL(why, "--rooms makes its own frames; leave out either it or the folder");
  if (options->points && !options->output)
    return FAIL(why, "--points changes what -o writes; name the file with -o FILE.ply");
  if (!has_frames(options) && (input->track || options->trajectory || input->frames.step))
    return FAIL(why,
                "--track, --trajectory and --frames need frames; with --load, name their folder");
  const char *const *values = input->value_folders;
  const channel_options *channels = &options->channels;
  if (!input_name(options) && (values[VH_CHANNEL_LABELS] || values[VH_CHANNEL_FEATURES]))
    return FAIL(why, "--labels and --features need frames; name a folder, or give --depth DIR");
  if (values[VH_CHANNEL_LABELS] ? !channels->classes && !options->load : channels->classes)
    return FAIL(why, "--labels DIR and --classes N, the highest label plus one, need each other");
  if (!values[VH_CHANNEL_FEATURES] &&
      (channels->feature_range != 0 || (channels->cell_voxels && !values[VH_CHANNEL_LABELS])))
    return FAIL(why, "--feature-range needs --features, and --cell needs that or --labels");
  if (options->occupancy && !options->slice.file)
    return FAIL(why, "--occupancy draws the pixels of a slice; give --slice FILE.png too");
  if (!options->slice.file && (options->slice.plane.axis || options->slice.range_m != 0))
    return FAIL(why, "--slice-at and --slice-range need --slice FILE.png");
  if (options->slice.file && !options->slice.plane.axis && !has_frames(options))
    return FAIL(why, "--slice has no sensor to be level with; choose a plane with --slice-at");
  return true;
}

bool parse_options(int argc, char **argv, fuse_options *options, failure *why) {
  *options = defaults;
  bool options_ended = false;
  for (int i = 1; i < argc; i++) {
    const char *word = argv[i], *earlier = options->input.folder;
    if (options_ended || word[0] != '-') {
      if (earlier)
        return FAIL(why, "expected one folder, but got \"%s\" and \"%s\"", earlier, word);
      if (!*word) return FAIL(why, "the name of the folder is empty");
      options->input.folder = word;
    } else if (strcmp(word, "--") == 0) {
      options_ended = true;
    } else if (!parse_option(argv, &i, options, why)) {
      return false;
    }
  }
  return options->help || options->version ||
         (check_files(options, why) && check_combination(options, why));
}
