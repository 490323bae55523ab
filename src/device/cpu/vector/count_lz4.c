/* LZ4 blocks, decoded for the short, irregular sequences that bit planes of counts give. liblz4 branches on their
 * lengths and offsets, which cannot be predicted; here a usual sequence takes no such branch. */
#include "device/cpu/vector/count_frame.h"

enum { LONG = 15, LEAST_MATCH = 4, QUICK_LITERALS = 64, QUICK_MATCH = 16 };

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

/* What has been written of a match can be copied in turn, so the pieces double. */
static void copy_match(uint8_t *to, size_t offset, size_t length)
{
    const uint8_t *from = to - offset;
    if (offset == 1) {
        memset(to, *from, length);
        return;
    }
    for (size_t done = 0, piece; done < length; done += piece) {
        piece = SB_MIN(offset + done, length - done);
        memcpy(to + done, from, piece);
    }
}

/* Adds the further bytes of a length whose first extra byte was 255. */
static size_t extend(const uint8_t **in, const uint8_t *end, size_t length)
{
    for (bool more = length == LONG + 255; more && *in < end; more = *(*in)++ == 255)
        length += **in;
    return length;
}

bool SB_AT_LEVEL(sb_inflate)(sb_lz4_block block, uint8_t *out)
{
    const uint8_t *in = block.packed, *const in_end = in + block.packed_bytes;
    uint8_t *to = out, *const out_end = out + block.bytes;
    while (in < in_end && to <= out_end) {
        const size_t token = *in, long_literals = token >= LONG << 4;
        size_t literals = (token >> 4) + (in[1] & -long_literals);
        in += 1 + long_literals;
        if (__builtin_expect(literals <= QUICK_LITERALS, 1)) {
            memcpy(to, in, QUICK_LITERALS);
        } else {
            const uint8_t *after = in;
            literals = extend(&after, in_end, literals);
            in = after;
            if (in > in_end || literals > (size_t)(in_end - in) || literals > (size_t)(out_end - to))
                return false;
            memcpy(to, in, literals);
        }
        in += literals;
        to += literals;
        if (in >= in_end)
            return in == in_end && to == out_end;
        const size_t offset = sb_read_16(in);
        size_t length = token & LONG;
        in += 2;
        if (offset - 1 >= (size_t)(to - out))
            return false;
        if (__builtin_expect(length <= QUICK_MATCH - LEAST_MATCH, 1)) {
            start_match(to, offset);
        } else {
            if (length == LONG) {
                const uint8_t *after = in + 1;
                length = extend(&after, in_end, length + *in);
                in = after;
            }
            if (to > out_end || length + LEAST_MATCH > (size_t)(out_end - to))
                return false;
            copy_match(to, offset, length + LEAST_MATCH);
        }
        to += length + LEAST_MATCH;
    }
    return false;
}
