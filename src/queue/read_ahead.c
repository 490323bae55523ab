/* Brings the next scan into the system's file cache while the running one is computed. */
#include <fcntl.h>
#include <unistd.h>

#include "base/numbers.h"
#include "base/system.h"
#include "queue/queue.h"

enum { PIECE_BYTES = 256 << 10 };

/* Not before the running scan has been read, or the two would share the disk. */
static const sb_entry *next_to_read(sb_queue *queue, uint64_t *stamp)
{
    if (!queue->computing)
        return NULL;
    pthread_mutex_lock(&queue->lock);
    const size_t next = sb_queue_next(queue);
    const sb_entry *entry = next < queue->count ? queue->entries[next] : NULL;
    *stamp = entry ? entry->scan_status.stamp.hash : 0;
    pthread_mutex_unlock(&queue->lock);
    return entry;
}

bool sb_read_ahead(sb_queue *queue, sb_ahead *ahead)
{
    uint64_t stamp = 0;
    const sb_entry *entry = next_to_read(queue, &stamp);
    if (!entry || !entry->files)
        return false;
    if (entry != ahead->entry || stamp != ahead->stamp)
        *ahead = (sb_ahead){.entry = entry, .stamp = stamp, .room_bytes = sb_free_memory_bytes() / 2};
    const char *path = entry->files[ahead->file];
    if (!path || ahead->room_bytes < PIECE_BYTES)
        return false;
    char piece[PIECE_BYTES];
    const int file = open(path, O_RDONLY | O_CLOEXEC);
    const ssize_t bytes = file < 0 ? 0 : pread(file, piece, PIECE_BYTES, (off_t)ahead->offset);
    if (file >= 0)
        close(file);
    ahead->room_bytes -= (size_t)SB_MAX(bytes, 0);
    ahead->file += bytes < PIECE_BYTES;
    ahead->offset = bytes < PIECE_BYTES ? 0 : ahead->offset + PIECE_BYTES;
    return true;
}
