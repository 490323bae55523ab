#include "read/hdf5/filters.h"

#include <libdeflate.h>
#include <lzf.h>
#include <string.h>
#include <zstd.h>

#include "base/input.h"
#include "base/numbers.h"
#include "read/hdf5/bitshuffle.h"

enum { DEFLATE = 1, SHUFFLE = 2, FLETCHER32 = 3, LZF = 32000, ZSTANDARD = 32015 };
enum { CODEC = 4, CODEC_NONE = 0, CODEC_LZ4 = 2, CODEC_ZSTD = 3 }; /* of bitshuffle's parameters */

static const size_t DAMAGED = SIZE_MAX;

bool sb_filter_known(const sb_filter *filter, size_t value_bytes)
{
    const unsigned codec = filter->values[CODEC];
    if (filter->id == SB_FILTER_BITSHUFFLE)
        return filter->values[2] == value_bytes && (codec == CODEC_NONE || codec == CODEC_LZ4 || codec == CODEC_ZSTD);
    return filter->id == DEFLATE || filter->id == SHUFFLE || filter->id == FLETCHER32 || filter->id == LZF ||
           filter->id == SB_FILTER_LZ4 || filter->id == ZSTANDARD;
}

sb_packing sb_pipeline_packing(const sb_pipeline *p)
{
    const sb_filter *only = &p->filters[0];
    if (p->count == 1 && only->id == SB_FILTER_BITSHUFFLE && only->values[CODEC] == CODEC_LZ4)
        return SB_PACKING_BITSHUFFLE_LZ4;
    return p->count == 1 && only->id == SB_FILTER_LZ4 ? SB_PACKING_LZ4 : SB_PACKING_NONE;
}

/* Between filters a chunk may carry checksums, or be compressed to more than its size. */
static size_t stage_bytes(const sb_pipeline *p)
{
    return sb_round_up(p->chunk_bytes + p->chunk_bytes / 64 + 1024, 64);
}

size_t sb_pipeline_scratch_bytes(const sb_pipeline *p)
{
    return sb_pipeline_packing(p) != SB_PACKING_NONE ? 0 : (size_t)SB_MIN(p->count, 3) * stage_bytes(p);
}

static inline void gather_bytes(const uint8_t *restrict in, uint8_t *restrict out, size_t values, size_t value_bytes)
{
    for (size_t i = 0; i < values; i++)
        for (size_t j = 0; j < value_bytes; j++)
            out[i * value_bytes + j] = in[j * values + i];
}

static size_t unshuffle_bytes(const uint8_t *in, size_t bytes, size_t value_bytes, uint8_t *out)
{
    const size_t values = bytes / value_bytes;
    if (value_bytes == 2) /* constant sizes are vectorised */
        gather_bytes(in, out, values, 2);
    else if (value_bytes == 4)
        gather_bytes(in, out, values, 4);
    else if (value_bytes == 8)
        gather_bytes(in, out, values, 8);
    else
        gather_bytes(in, out, values, value_bytes);
    memcpy(out + values * value_bytes, in + values * value_bytes, bytes % value_bytes);
    return bytes;
}

/* Fletcher's sums of big-endian 16-bit words follow the data. They count modulo 65535, where 0 and 65535 are equal. */
static bool checksum_holds(const uint8_t *in, size_t bytes)
{
    enum { RUN = 256 }; /* words whose weighted sum fits 32 bits */
    uint64_t sum = 0, sum_of_sums = 0;
    for (size_t first = 0; first < bytes / 2; first += RUN) {
        const uint32_t words = (uint32_t)SB_MIN(RUN, bytes / 2 - first);
        uint32_t plain = 0, weighted = 0;
        for (uint32_t i = 0; i < words; i++) {
            const uint16_t word = (uint16_t)(in[2 * (first + i)] << 8 | in[2 * (first + i) + 1]);
            plain += word;
            weighted += (uint32_t)(uint16_t)(words - i) * word;
        }
        sum_of_sums += sum * words + weighted;
        sum = (sum + plain) % 65535;
    }
    if (bytes % 2) {
        sum += (uint64_t)in[bytes - 1] << 8;
        sum_of_sums += sum;
    }
    return sum % 65535 == sb_load_le(in + bytes, 2) % 65535 &&
           sum_of_sums % 65535 == sb_load_le(in + bytes + 2, 2) % 65535;
}

static size_t inflate(const uint8_t *in, size_t bytes, uint8_t *out, size_t room)
{
    struct libdeflate_decompressor *decoder = libdeflate_alloc_decompressor();
    size_t made = 0;
    const bool sound =
        decoder && libdeflate_zlib_decompress(decoder, in, bytes, out, room, &made) == LIBDEFLATE_SUCCESS;
    libdeflate_free_decompressor(decoder);
    return sound ? made : DAMAGED;
}

/* It may make more than the chunk's values, since a filter before it can have added a checksum. */
static size_t undo_bitshuffle(const sb_pipeline *p, const sb_filter *filter, const uint8_t *in, size_t bytes,
                              uint8_t *out, size_t room, uint8_t *spare)
{
    const unsigned codec = filter->values[CODEC];
    const size_t made = codec == CODEC_NONE ? bytes : bytes < 8 ? DAMAGED : sb_load_be(in, 8);
    if (made > room || made == 0 || made % p->value_bytes)
        return DAMAGED;
    bool sound = false;
    if (codec == CODEC_LZ4)
        sound = sb_unpack_chunk(SB_PACKING_BITSHUFFLE_LZ4, in, bytes, p->value_bytes, out, made);
    else if (codec == CODEC_ZSTD)
        sound = sb_unpack_bitshuffle_zstd(in, bytes, p->value_bytes, out, spare, made);
    else
        sound = sb_unpack_bitshuffle_only(in, filter->values[3], p->value_bytes, out, spare, made);
    return sound ? made : DAMAGED;
}

/* Returns how many bytes it made. */
static size_t undo(const sb_pipeline *p, const sb_filter *filter, const uint8_t *in, size_t bytes, uint8_t *out,
                   size_t room, uint8_t *spare)
{
    size_t made = 0;
    switch (filter->id) {
    case DEFLATE:
        return inflate(in, bytes, out, room);
    case SHUFFLE:
        return bytes <= room && filter->values[0] ? unshuffle_bytes(in, bytes, filter->values[0], out) : DAMAGED;
    case LZF:
        return bytes ? lzf_decompress(in, (unsigned)bytes, out, (unsigned)room) : DAMAGED;
    case ZSTANDARD:
        made = ZSTD_decompress(out, room, in, bytes);
        return ZSTD_isError(made) ? DAMAGED : made;
    case SB_FILTER_LZ4:
        made = bytes < 8 ? DAMAGED : sb_load_be(in, 8);
        return made <= room && sb_unpack_chunk(SB_PACKING_LZ4, in, bytes, 1, out, made) ? made : DAMAGED;
    default:
        return undo_bitshuffle(p, filter, in, bytes, out, room, spare);
    }
}

bool sb_pipeline_decode(const sb_pipeline *p, uint32_t skipped, const uint8_t *stored, size_t stored_bytes,
                        uint8_t *scratch, uint8_t *out)
{
    const uint8_t *in = stored;
    size_t bytes = stored_bytes, stages = 0;
    for (int i = p->count - 1; i >= 0 && bytes != DAMAGED; i--) {
        if (skipped >> i & 1)
            continue;
        if (p->filters[i].id == FLETCHER32) {
            bytes = bytes >= 4 && checksum_holds(in, bytes - 4) ? bytes - 4 : DAMAGED;
            continue;
        }
        /* The scratch memory is one spare stage, and two that take turns. */
        uint8_t *next = i == 0 ? out : scratch + (1 + stages++ % 2) * stage_bytes(p);
        bytes = undo(p, &p->filters[i], in, bytes, next, i == 0 ? p->chunk_bytes : stage_bytes(p), scratch);
        in = next;
    }
    if (bytes == p->chunk_bytes && in != out)
        memcpy(out, in, bytes);
    return bytes == p->chunk_bytes;
}
