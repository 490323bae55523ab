/* The CBOR tags of DECTRIS Stream V2, for its parser and its sender. */
#pragma once

enum {
    SB_TAG_MATRIX = 40, /* RFC 8746, row-major */
    /* Typed arrays of that RFC: this, plus 0, 1 or 2 for uint8, uint16 or uint32, plus the next if little-endian. */
    SB_TAG_UNSIGNED = 64,
    SB_TAG_LITTLE_ENDIAN = 4,
    SB_TAG_SELF_DESCRIBED = 55799,
    SB_TAG_COMPRESSED = 56500,
};
