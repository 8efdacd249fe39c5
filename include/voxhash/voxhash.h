/* The whole C API. */
#ifndef VOXHASH_H
#define VOXHASH_H

#include "blocks.h"
#include "channel.h"
#include "convert.h"
#include "core.h"
#include "device.h"
#include "esdf.h"
#include "grid.h"
#include "import.h"
#include "map.h"
#include "mesh.h"
#include "occupancy.h"
#include "raycast.h"
#include "scan.h"
#include "submap.h"
#include "track.h"

#endif
