/* Pages come and go, and each takes the newest frames at its own pace. */
#include <string.h>

#include "state.h"

/* Two messages keep a page busy while its answer to the first travels back; more would only be stale. */
enum { MOST_IN_FLIGHT = 2, MOST_UNTOLD = 4 };

sb_viewer_page *sb_viewer_join(sb_viewer *viewer)
{
    sb_viewer_page *page = NULL;
    pthread_mutex_lock(&viewer->lock);
    for (int i = 0; i < SB_VIEWER_PAGES && !page; i++)
        if (!viewer->pages[i])
            page = viewer->pages[i] = calloc(1, sizeof *page);
    if (page) {
        page->viewer = viewer;
        page->seen[CHANNEL_NOTICE] = viewer->frames[CHANNEL_NOTICE].version;
    }
    pthread_mutex_unlock(&viewer->lock);
    return page;
}

/* Lists the frames that the page has not seen. */
static int list_news(const sb_viewer_page *page, const viewer_frame *news[])
{
    int count = 0;
    for (int channel = 0; channel < CHANNELS; channel++)
        if (page->viewer->frames[channel].size && page->viewer->frames[channel].version != page->seen[channel])
            news[count++] = &page->viewer->frames[channel];
    if (page->refusal.size)
        news[count++] = &page->refusal;
    if (page->file.size)
        news[count++] = &page->file;
    return count;
}

/* Returns the size, or 0 if memory ran out. */
static size_t join_frames(sb_viewer_page *page, const viewer_frame *const frames[], int count)
{
    size_t size = 0;
    for (int i = 0; i < count; i++)
        size += frames[i]->size;
    if (size > page->out_room) {
        free(page->out);
        page->out = malloc(size);
        page->out_room = page->out ? size : 0;
    }
    if (!page->out)
        return 0;
    char *at = page->out;
    for (int i = 0; i < count; at += frames[i++]->size)
        memcpy(at, frames[i]->bytes, frames[i]->size);
    return size;
}

static void mark_sent(sb_viewer_page *page)
{
    for (int channel = 0; channel < CHANNELS; channel++)
        page->seen[channel] = page->viewer->frames[channel].version;
    free(page->refusal.bytes);
    free(page->file.bytes);
    page->refusal = page->file = (viewer_frame){0};
    page->in_flight++;
}

bool viewer_pages_are_behind(const sb_viewer *viewer)
{
    bool behind = true;
    for (int i = 0; i < SB_VIEWER_PAGES; i++)
        behind &= !viewer->pages[i] || viewer->pages[i]->in_flight == MOST_IN_FLIGHT;
    return behind;
}

const void *sb_viewer_next(sb_viewer_page *page, size_t *bytes)
{
    sb_viewer *viewer = page->viewer;
    const viewer_frame *frames[1 + CHANNELS + 2];
    *bytes = 0;
    pthread_mutex_lock(&viewer->lock);
    while (!page->hung_up && !viewer->stopping) {
        const int news = page->in_flight < MOST_IN_FLIGHT ? list_news(page, frames + 1) : 0;
        if (!news && page->heard - page->told < MOST_UNTOLD) {
            pthread_cond_wait(&viewer->news, &viewer->lock);
            continue;
        }
        const viewer_frame heard = viewer_pack("heard", json_integer(page->heard), NULL, 0);
        frames[0] = &heard;
        *bytes = heard.bytes ? join_frames(page, frames, 1 + news) : 0;
        free(heard.bytes);
        page->told = page->heard;
        if (news)
            mark_sent(page);
        break;
    }
    pthread_mutex_unlock(&viewer->lock);
    return *bytes ? page->out : NULL;
}

void sb_viewer_hang_up(sb_viewer_page *page)
{
    pthread_mutex_lock(&page->viewer->lock);
    page->hung_up = true;
    pthread_cond_broadcast(&page->viewer->news);
    pthread_mutex_unlock(&page->viewer->lock);
}

void sb_viewer_leave(sb_viewer_page *page)
{
    if (!page)
        return;
    sb_viewer *viewer = page->viewer;
    pthread_mutex_lock(&viewer->lock);
    for (int i = 0; i < SB_VIEWER_PAGES; i++)
        if (viewer->pages[i] == page)
            viewer->pages[i] = NULL;
    if (viewer->inputs.moving) { /* its release may never come */
        viewer->inputs.moving = false;
        viewer_want_focus(viewer);
    }
    viewer_unlock_or_free(viewer);
    free(page->refusal.bytes);
    free(page->file.bytes);
    free(page->out);
    free(page);
}
