/* Memory that counts against the context's limit. */
#pragma once
#include "base/host.h"

/* Zeroed and aligned to 64 bytes. NULL, with err naming `what`, if the limit or the machine has no room. Any thread
 * may call these. */
void *sb_alloc(sb_host *host, size_t count, size_t item_bytes, const char *what, sb_error *err);
void sb_free(void *memory);
size_t sb_room_bytes(const sb_host *host);
/* While it is on, big blocks that are freed wait for the next request of their size, since fresh pages are slow. They
 * never take the process above the peak that it has had. Turn it off before the host ends; no other thread may be at
 * work. */
void sb_keep_warm(sb_host *host, bool on);

/* Points `pointer` at `count` new items, or returns SB_NO_MEMORY from the calling function. */
#define SB_NEW(pointer, host, count, what, err)                                 \
    do {                                                                        \
        if (!((pointer) = sb_alloc(host, count, sizeof *(pointer), what, err))) \
            return SB_NO_MEMORY;                                                \
    } while (0)

/* Allocations that end together, so that the code between can return at any failure. Start with {.host = host}. */
typedef struct {
    sb_host *host;
    void *newest;
} sb_scope;

void *sb_scope_alloc(sb_scope *scope, size_t count, size_t item_bytes, const char *what, sb_error *err);
/* Frees everything, and passes the status through: `return sb_scope_end(&scope, work(&scope));`. */
sb_status sb_scope_end(sb_scope *scope, sb_status status);

#define SB_NEW_IN(pointer, scope, count, what, err)                                    \
    do {                                                                               \
        if (!((pointer) = sb_scope_alloc(scope, count, sizeof *(pointer), what, err))) \
            return SB_NO_MEMORY;                                                       \
    } while (0)
