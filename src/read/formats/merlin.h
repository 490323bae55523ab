/* Quantum Detectors' .mib: each frame is a header of comma-separated text, then big-endian pixels. */
#pragma once
#include "read/source.h"

typedef struct {
    uint64_t number;
    size_t header_bytes, pixel_bytes;
    int size[2]; /* once decoded */
    sb_type type;
    int raw_depth; /* bits of the counter if the pixels are in the chips' own order (R64), or 0 */
    bool quad;
    double exposure_s;
} sb_mib_header;

/* `text` is terminated. `depth` is the counter's, for old files whose frames do not give it. */
bool sb_mib_parse(const char *text, double depth, sb_mib_header *header);
/* Whether the frame at `text` has this number, as far as its six digits go. */
bool sb_mib_numbered(const char *text, uint64_t number);
/* From the pixel_bytes that follow a header, to values in this machine's byte order. */
void sb_mib_decode(const sb_mib_header *header, const uint8_t *pixels, void *out);
/* The whole frames of one file, which starts with `header`. */
sb_status sb_mib_stack(sb_source *source, const char *path, const sb_mib_header *header, size_t frames,
                       sb_frames **stack, sb_error *err);
