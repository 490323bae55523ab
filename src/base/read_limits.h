/* Past these a file is refused. docs/formats.md states them. */
#pragma once

enum {
    SB_MOST_FRAMES = 1 << 28,
    SB_MOST_SCAN_SIDE = 1 << 24,
    SB_MOST_DETECTOR_SIDE = 1 << 14,
    SB_MOST_FILES = 1 << 21,
    SB_MOST_TEXT_BYTES = 16 << 20, /* of a header or an XML file */
    SB_MOST_NESTING = 64,          /* of tags and elements */
    SB_MOST_ENTRIES = 1 << 22,     /* tags in a Gatan file */
    SB_MOST_H5_OBJECTS = 20000,    /* looked at in search of a scan */
    SB_MOST_VIRTUAL_DEPTH = 4,
    SB_MOST_VIRTUAL_SOURCES = 1 << 16,
};
