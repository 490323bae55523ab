#include "base/memory.h"

#include <sched.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <time.h>
#include <unistd.h>

#include "base/numbers.h"

typedef struct {
    _Alignas(64) sb_host *host;
    size_t bytes;
    void *older; /* in its scope, or among the spares */
} header;

/* Big blocks are mapped: they come zeroed, can use huge pages, and go straight back to the system, whereas malloc keeps
 * what is freed, beyond the limit. AddressSanitizer guards only malloc's memory. */
#ifdef __SANITIZE_ADDRESS__
static const size_t MAPPED_BYTES = SIZE_MAX;
#else
static const size_t MAPPED_BYTES = (size_t)1 << 18;
#endif

static void lock_spares(sb_host *host)
{
    while (atomic_flag_test_and_set(&host->spares_busy))
        sched_yield();
}

/* A spare of this size, if there is one. Others are dropped until all fits under the peak. */
static header *take_spare(sb_host *host, size_t bytes)
{
    lock_spares(host);
    void **link = &host->spares;
    while (*link && ((header *)*link)->bytes != bytes)
        link = &((header *)*link)->older;
    header *found = *link;
    if (found) {
        *link = found->older;
        host->spare_bytes -= bytes;
    }
    while (host->spares && (!host->keeps_warm || host->used_bytes + host->spare_bytes > host->peak_bytes)) {
        header *dropped = host->spares;
        host->spares = dropped->older;
        host->spare_bytes -= dropped->bytes;
        munmap(dropped, dropped->bytes);
    }
    atomic_flag_clear(&host->spares_busy);
    return found;
}

void sb_keep_warm(sb_host *host, bool on)
{
    host->keeps_warm = on;
    take_spare(host, 0);
}

enum { HUGE_PAGE_BYTES = 2 << 20 };

#ifdef MADV_HUGEPAGE
static double thread_time_s(void)
{
    struct timespec now;
    clock_gettime(CLOCK_THREAD_CPUTIME_ID, &now);
    return (double)now.tv_sec + 1e-9 * (double)now.tv_nsec;
}

/* A huge page usually arrives in a tenth of the time of its small ones. But a virtual machine may have returned its
 * free huge pages to its host, and waits milliseconds for each, while it still holds scattered small ones. So the first
 * page decides for the rest of a block and for those that soon follow, unless a block is so large that it would use the
 * small ones up. */
static void choose_pages(sb_host *host, char *block, size_t bytes)
{
    const double small_pages_s = 1e-3, try_again_s = 0.3;
    const bool may_be_small = bytes <= (size_t)64 << 20;
    if (may_be_small && sb_now_s() < host->huge_pages_slow_s + try_again_s) {
        madvise(block, bytes, MADV_NOHUGEPAGE);
        return;
    }
    madvise(block, bytes, MADV_HUGEPAGE);
    const double start_s = thread_time_s();
    *(volatile char *)block = 0;
    if (thread_time_s() - start_s <= small_pages_s)
        return;
    host->huge_pages_slow_s = sb_now_s();
    if (may_be_small && bytes > HUGE_PAGE_BYTES)
        madvise(block + HUGE_PAGE_BYTES, bytes - HUGE_PAGE_BYTES, MADV_NOHUGEPAGE);
}
#endif

/* Only whole, aligned huge pages can be had, so this maps one more and keeps the part that starts on a boundary. */
static header *map(sb_host *host, size_t bytes)
{
    const size_t huge_bytes = HUGE_PAGE_BYTES, length = sb_round_up(bytes, (size_t)sysconf(_SC_PAGESIZE));
    char *wide = mmap(NULL, length + huge_bytes, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANON, -1, 0);
    if (wide == MAP_FAILED)
        return NULL;
    const size_t before = -(uintptr_t)wide % huge_bytes;
    if (before)
        munmap(wide, before);
    munmap(wide + before + length, huge_bytes - before);
#ifdef MADV_HUGEPAGE
    choose_pages(host, wide + before, length);
#endif
    return (header *)(wide + before);
}

static header *obtain(sb_host *host, size_t bytes)
{
    void *block = host->keeps_warm ? take_spare(host, bytes) : NULL;
    if (block)
        return memset(block, 0, bytes);
    if (bytes < MAPPED_BYTES)
        return posix_memalign(&block, _Alignof(header), bytes) == 0 ? memset(block, 0, bytes) : NULL;
    return map(host, bytes);
}

void *sb_alloc(sb_host *host, size_t count, size_t item_bytes, const char *what, sb_error *err)
{
    const double mib = 1 << 20, wanted_mib = (double)count * (double)item_bytes / mib;
    if (wanted_mib > 0x1p40) {
        sb_explain(err, "%s would take %.3g MiB, more than any machine has; check the scan's size", what, wanted_mib);
        return NULL;
    }
    const size_t bytes = count * item_bytes + sizeof(header);
    const size_t used = atomic_fetch_add(&host->used_bytes, bytes) + bytes;
    header *block = used <= host->limit_bytes ? obtain(host, bytes) : NULL;
    if (!block) {
        atomic_fetch_sub(&host->used_bytes, bytes);
        if (used > host->limit_bytes)
            sb_explain(err,
                       "no room for %s: that brings the job to %.0f MiB, and the limit is %.0f MiB; raise --memory",
                       what, (double)used / mib, (double)host->limit_bytes / mib);
        else
            sb_explain(err, "the system has no memory for %s (%.0f MiB); close other programs or lower --memory", what,
                       wanted_mib);
        return NULL;
    }
    for (size_t peak = host->peak_bytes; peak < used && !atomic_compare_exchange_weak(&host->peak_bytes, &peak, used);)
        continue;
    *block = (header){.host = host, .bytes = bytes};
    return block + 1;
}

void sb_free(void *memory)
{
    if (!memory)
        return;
    header *block = (header *)memory - 1;
    sb_host *host = block->host;
    atomic_fetch_sub(&host->used_bytes, block->bytes);
    if (block->bytes < MAPPED_BYTES) {
        free(block);
    } else if (host->keeps_warm) {
        lock_spares(host);
        block->older = host->spares;
        host->spares = block;
        host->spare_bytes += block->bytes;
        atomic_flag_clear(&host->spares_busy);
    } else {
        munmap(block, block->bytes);
    }
}

size_t sb_room_bytes(const sb_host *host)
{
    const size_t used = host->used_bytes;
    return host->limit_bytes - SB_MIN(used, host->limit_bytes);
}

void *sb_scope_alloc(sb_scope *scope, size_t count, size_t item_bytes, const char *what, sb_error *err)
{
    void *memory = sb_alloc(scope->host, count, item_bytes, what, err);
    if (memory) {
        ((header *)memory - 1)->older = scope->newest;
        scope->newest = memory;
    }
    return memory;
}

sb_status sb_scope_end(sb_scope *scope, sb_status status)
{
    while (scope->newest) {
        void *memory = scope->newest;
        scope->newest = ((header *)memory - 1)->older;
        sb_free(memory);
    }
    return status;
}
