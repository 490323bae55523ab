/* LZ4 blocks, decoded for the short, overlapping matches that bit planes of counts give. liblz4 branches on each one's
 * offset, which cannot be predicted; a byte shuffle needs no branch, and halves the time. */
#include "device/cpu/vector/count_frame.h"

enum { LONG = 15, LEAST_MATCH = 4, QUICK_MATCH = 16 };

#define REPEAT_4(at, n) (at) % (n), ((at) + 1) % (n), ((at) + 2) % (n), ((at) + 3) % (n)
#define REPEAT(n)                                                       \
    {                                                                   \
        REPEAT_4(0, n), REPEAT_4(4, n), REPEAT_4(8, n), REPEAT_4(12, n) \
    }
static const uint8_t REPEATS[QUICK_MATCH][QUICK_MATCH] = {
    REPEAT(1), REPEAT(2),  REPEAT(3),  REPEAT(4),  REPEAT(5),  REPEAT(6),  REPEAT(7),  REPEAT(8),
    REPEAT(9), REPEAT(10), REPEAT(11), REPEAT(12), REPEAT(13), REPEAT(14), REPEAT(15), REPEAT(16)};

/* The first 16 bytes of a match, which repeats itself if it is nearer than that. */
SB_FN void start_match(uint8_t *to, size_t offset)
{
    const uint8_t *order = REPEATS[SB_MIN(offset, QUICK_MATCH) - 1], *from = to - offset;
#ifdef __SSSE3__
    _mm_storeu_si128((void *)to,
                     _mm_shuffle_epi8(_mm_loadu_si128((const void *)from), _mm_loadu_si128((const void *)order)));
#elif defined(SB_X86)
    for (int i = 0; i < QUICK_MATCH; i++)
        to[i] = from[order[i]];
#else
    vst1q_u8(to, vqtbl1q_u8(vld1q_u8(from), vld1q_u8(order)));
#endif
}

/* Repeats one or two bytes, as in the long runs of zeros that high bit planes are. */
SB_FN void fill(uint8_t *to, size_t period, size_t length)
{
    const uint32_t pairs = (*(to - period) | to[-1] << 8) * 0x10001U;
    const size_t aligned = SB_BYTES - (uintptr_t)to % SB_BYTES;
    const sb_b onward = (sb_b)((sb_b2){0} + (uint16_t)(pairs >> aligned % 2 * 8));
    sb_b_put(to, (sb_b)((sb_b2){0} + (uint16_t)pairs));
    for (size_t i = aligned; i < length; i += 2 * SB_BYTES) {
        sb_b_put(to + i, onward);
        sb_b_put(to + i + SB_BYTES, onward);
    }
}

SB_FN void copy_match(uint8_t *to, size_t offset, size_t length)
{
    if (offset <= 2) {
        fill(to, offset, length);
    } else if (length <= (size_t)4 * QUICK_MATCH) {
        for (size_t i = 0; i < length; i += QUICK_MATCH)
            start_match(to + i, offset);
    } else { /* what has been written can be copied in turn, so the pieces double */
        for (size_t done = 0, piece; done < length; done += piece) {
            piece = SB_MIN(offset + done, length - done);
            memcpy(to + done, to - offset, piece);
        }
    }
}

/* Reads the bytes that continue a length of LONG. */
SB_FN size_t long_length(const uint8_t **in, const uint8_t *end)
{
    size_t length = LONG;
    do
        length += **in;
    while (*(*in)++ == 255 && *in < end);
    return length;
}

/* Short copies are not checked: they stay within the slack, and the next test ends the loop. */
bool SB_AT_LEVEL(sb_inflate)(sb_lz4_block block, uint8_t *out)
{
    const uint8_t *in = block.packed, *const in_end = in + block.packed_bytes;
    uint8_t *to = out, *const out_end = out + block.bytes;
    for (;;) {
        const size_t token = *in++;
        size_t literals = token >> 4, length = token & LONG;
        if (__builtin_expect(literals < LONG, 1)) {
            memcpy(to, in, 16);
        } else {
            literals = long_length(&in, in_end);
            if ((ptrdiff_t)literals > in_end - in || (ptrdiff_t)literals > out_end - to)
                return false;
            for (size_t i = 0; i < literals; i += 64)
                memcpy(to + i, in + i, 64);
        }
        in += literals;
        to += literals;
        if (in >= in_end || to >= out_end)
            return in == in_end && to == out_end;
        const size_t offset = sb_read_16(in);
        in += 2;
        if (offset - 1 >= (size_t)(to - out))
            return false;
        if (__builtin_expect(length + LEAST_MATCH <= QUICK_MATCH, 1)) {
            start_match(to, offset);
        } else {
            length = length == LONG ? long_length(&in, in_end) : length;
            if (length + LEAST_MATCH > (size_t)(out_end - to))
                return false;
            copy_match(to, offset, length + LEAST_MATCH);
        }
        to += length + LEAST_MATCH;
    }
}
