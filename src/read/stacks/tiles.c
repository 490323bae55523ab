#include <pthread.h>
#include <string.h>

#include "read/source.h"

typedef struct {
    pthread_mutex_t lock;
    const sb_tiles *owner; /* NULL while it holds no tile */
    size_t index;
} slot;

/* Tile i lives in slot i % count. */
struct sb_tile_cache {
    size_t count, slot_bytes;
    slot *slots;
    uint8_t *bytes;
    sb_host *host;
    atomic_uint cancellations;
};

/* Frames of one scan row that lie in the same tiles. */
typedef struct {
    size_t first_tile, frame_in_tile, frames;
    uint8_t *out;
} stretch;

static bool tile_is_frames(const sb_tiles *t)
{
    return t->tile[0] == 1 && t->tile[2] == t->shape[2] && t->tile[3] == t->shape[3];
}

static void destroy_locks(void *user)
{
    const sb_tile_cache *cache = user;
    for (size_t i = 0; i < cache->count; i++)
        pthread_mutex_destroy(&cache->slots[i].lock);
}

/* A band is the tiles that are in use together while frames are read in order. Threads spread over a few bands. */
static size_t slots_wanted(const sb_tiles *t, const sb_host *host)
{
    const size_t band = sb_tiles_per_frame(t) * (t->tile[0] > 1 ? sb_tiles_along(t, 1) : 1);
    const size_t each_bytes = sb_tile_bytes(t) + sizeof(slot), room = sb_room_bytes(host) / each_bytes;
    const size_t bands = SB_MIN(2 * (size_t)host->threads, SB_MAX(2, ((size_t)256 << 20) / each_bytes / band));
    const size_t wanted = SB_MAX(SB_MIN(bands * band, room / 4), SB_MIN(band, room / 2));
    return SB_MAX(1, SB_MIN(wanted, sb_tile_count(t)));
}

sb_status sb_tiles_prepare(sb_source *source, sb_tiles *t, sb_error *err)
{
    if (tile_is_frames(t) && t->tile[1] == 1)
        return SB_OK;
    const size_t count = slots_wanted(t, source->scope.host);
    if (t->cache && t->cache->count >= count && t->cache->slot_bytes >= sb_tile_bytes(t))
        return SB_OK;
    source->scope.host->cache_grows |= count * sb_tile_bytes(t) > sb_room_bytes(source->scope.host) / 32;
    sb_tile_cache *cache = NULL;
    SB_NEW_IN(cache, &source->scope, 1, "a reader", err);
    *cache =
        (sb_tile_cache){.host = source->scope.host, .count = count, .slot_bytes = sb_round_up(sb_tile_bytes(t), 64)};
    SB_NEW_IN(cache->slots, &source->scope, count, "the file's chunks", err);
    SB_NEW_IN(cache->bytes, &source->scope, count * cache->slot_bytes, "the file's chunks", err);
    for (size_t i = 0; i < count; i++)
        pthread_mutex_init(&cache->slots[i].lock, NULL);
    t->cache = cache;
    return sb_source_on_close(source, destroy_locks, cache, err);
}

static void copy_from_tile(const sb_tiles *t, const stretch *s, size_t piece, const uint8_t *tile)
{
    const size_t row = piece / sb_tiles_along(t, 3) * t->tile[2], column = piece % sb_tiles_along(t, 3) * t->tile[3];
    const size_t rows = SB_MIN(t->tile[2], t->shape[2] - row);
    const size_t run_bytes = SB_MIN(t->tile[3], t->shape[3] - column) * t->value_bytes;
    const size_t in_row_bytes = t->tile[3] * t->value_bytes, out_row_bytes = t->shape[3] * t->value_bytes;
    for (size_t frame = 0; frame < s->frames; frame++) {
        const uint8_t *in = tile + (s->frame_in_tile + frame) * t->tile[2] * in_row_bytes;
        uint8_t *out = s->out + (frame * t->shape[2] + row) * out_row_bytes + column * t->value_bytes;
        for (size_t r = 0; r < rows; r++)
            memcpy(out + r * out_row_bytes, in + r * in_row_bytes, run_bytes);
    }
}

static slot *slot_of(const sb_tiles *t, size_t index)
{
    return &t->cache->slots[index % t->cache->count];
}

/* Takes over the slot's lock, and releases it. */
static sb_status serve(const sb_tiles *t, const stretch *s, size_t piece, sb_error *err)
{
    const size_t index = s->first_tile + piece;
    slot *held = slot_of(t, index);
    uint8_t *tile = t->cache->bytes + (size_t)(held - t->cache->slots) * t->cache->slot_bytes;
    sb_status status = SB_OK;
    if (held->owner != t || held->index != index) {
        status = t->fetch(t->user, index, tile, err);
        held->owner = status == SB_OK ? t : NULL;
        held->index = index;
    }
    if (status == SB_OK)
        copy_from_tile(t, s, piece, tile);
    pthread_mutex_unlock(&held->lock);
    return status;
}

/* One frame can take a pass over the whole file. The thread that may poll passes the word to the others. */
static sb_status check_cancelled(sb_tile_cache *cache, unsigned seen, sb_error *err)
{
    if (sb_poll_in_task(cache->host, err) != SB_OK)
        cache->cancellations++;
    return cache->cancellations == seen ? SB_OK : sb_fail(err, SB_CANCELLED, "the reading was cancelled");
}

/* Tiles that another thread is fetching are put off, so that threads that need the same tiles share the work. */
static sb_status read_stretch(const sb_tiles *t, const stretch *s, sb_error *err)
{
    size_t put_off[256], waiting = 0;
    const size_t pieces = sb_tiles_per_frame(t);
    const unsigned cancellations = t->cache->cancellations;
    for (size_t piece = 0; piece < pieces; piece++) {
        if (piece % 16 == 15)
            SB_TRY(check_cancelled(t->cache, cancellations, err));
        if (pthread_mutex_trylock(&slot_of(t, s->first_tile + piece)->lock) == 0)
            SB_TRY(serve(t, s, piece, err));
        else
            put_off[waiting++] = piece;
        if (waiting < SB_COUNT(put_off) && piece + 1 < pieces)
            continue;
        for (size_t i = 0; i < waiting; i++) {
            pthread_mutex_lock(&slot_of(t, s->first_tile + put_off[i])->lock);
            SB_TRY(serve(t, s, put_off[i], err));
        }
        waiting = 0;
    }
    return SB_OK;
}

sb_status sb_tiles_read(const sb_tiles *t, size_t first, size_t frames, void *out, sb_error *err)
{
    const size_t frame_bytes = t->shape[2] * t->shape[3] * t->value_bytes;
    for (size_t done = 0; done < frames;) {
        const size_t row = (first + done) / t->shape[1], column = (first + done) % t->shape[1];
        const stretch s = {
            .first_tile = (row / t->tile[0] * sb_tiles_along(t, 1) + column / t->tile[1]) * sb_tiles_per_frame(t),
            .frame_in_tile = row % t->tile[0] * t->tile[1] + column % t->tile[1],
            .frames = SB_MIN(frames - done, SB_MIN(t->tile[1] - column % t->tile[1], t->shape[1] - column)),
            .out = (uint8_t *)out + done * frame_bytes,
        };
        if (tile_is_frames(t) && s.frames == t->tile[1])
            SB_TRY(t->fetch(t->user, s.first_tile, s.out, err));
        else
            SB_TRY(read_stretch(t, &s, err));
        done += s.frames;
    }
    return SB_OK;
}
