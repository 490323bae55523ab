/* The lossless code of the resident scan.
 *
 * Values of any type are split into their bytes. A group is one byte of one detector pixel over 1024 consecutive scan
 * positions, and decodes by itself. A strip is the groups of 64 pixels: a 16-bit offset for each, then the groups.
 * Strips of zeros, as most high bytes are, are not stored.
 *
 * A group starts with 16 bits, its kind plus 16 times its number of patches; then come the patches, and then its body.
 * Numbers are little-endian and need no alignment.
 *
 * Kinds 0 to 8 suit counts that spread around a mean. The body is a base byte, then that many low bits of each value
 * less the base. The bits are split into fields of 8, 4, 2 and 1, widest and lowest first. Each field fills lines of
 * 64 bytes, in which byte j holds values j, j + 64, j + 128 ... from its low bits up, so unpacking needs no shuffle.
 *
 * The paired kind suits counts that are mostly zero. It joins the low 4 bits of value j and, above them, those of value
 * j + 512 into a byte. The body starts with a bit for each pair that is not zero. For those follow two bit strings,
 * each padded to whole bytes, with the first and the second values of pairs that hold nothing above 1. The other pairs
 * have a 0 in both strings, and come last as bytes.
 *
 * A patch mends one value that the body cannot hold. Its low 10 bits are the value's place, and its high 6 bits are
 * added to the value, above the bits that the body holds, modulo 256. Places ascend. */
#ifndef SB_MATH_CODEC_H
#define SB_MATH_CODEC_H

enum {
    SB_GROUP_VALUES = 1024,
    SB_STRIP_GROUPS = 64,
    SB_LINE_BYTES = 64,
    SB_KIND_BITS = 4,
    SB_KIND_RAW = 8,
    SB_KIND_PAIRED = 9,
    SB_PAIRED_BITS = 4,
    SB_PLACE_BITS = 10,
    SB_PATCH_MOST = 63,
    SB_GROUP_MOST_BYTES = 3 + SB_GROUP_VALUES,
    SB_STRIP_MOST_BYTES = SB_STRIP_GROUPS * (2 + SB_GROUP_MOST_BYTES),
};

/* For a field of 1, 2, 4 or 8 bits that `width` has: its lowest bit in the value, which is also the number of bits in
 * the fields before it. */
SB_FN int sb_field_shift(int width, int field)
{
    return width & -2 * field;
}

/* Where a value's field lies, in bytes from the end of the base. */
SB_FN int sb_field_byte(int width, int field, int place)
{
    return sb_field_shift(width, field) * (SB_GROUP_VALUES / 8) + place / SB_LINE_BYTES * field / 8 * SB_LINE_BYTES +
           place % SB_LINE_BYTES;
}

/* And its lowest bit in that byte. */
SB_FN int sb_field_bit(int field, int place)
{
    return place / SB_LINE_BYTES * field % 8;
}

SB_FN int sb_patch_shift(int kind)
{
    return kind == SB_KIND_PAIRED ? SB_PAIRED_BITS : kind;
}

#endif
