/* Places in an Arina's files, for its reader and its writer. */
#pragma once

#define FRAMES "/entry/data/data"
#define SPECIFIC "/entry/instrument/detector/detectorSpecific/"
#define SIDECAR "STEM Metadata"
