/* The viewer without a socket: messages from pages go in, and frames for them come out. docs/internals/protocols.md
 * describes both. Any thread may make these calls, and only sb_viewer_next() and sb_viewer_hold() wait. */
#pragma once
#include <sideband.h>

enum { SB_VIEWER_MESSAGE_BYTES = 256 << 10, SB_VIEWER_MESSAGES_PER_S = 1000, SB_VIEWER_PAGES = 16 };

typedef struct sb_viewer sb_viewer;
/* One tab or notebook cell. All pages of a viewer show the same settings. */
typedef struct sb_viewer_page sb_viewer_page;

/* Starts a thread that has the scan and its context, progress callback included, to itself until sb_viewer_close().
 * `title` names the scan on the page. Saving makes new, numbered names in `folder`, and touches nothing else. */
SB_API sb_status sb_viewer_open(sb_context *context, sb_scan *scan, const sb_options *options, const char *title,
                                const char *folder, sb_viewer **viewer, sb_error *err);
/* Interrupts the thread and lends the context back to the caller, until sb_viewer_release(). */
SB_API void sb_viewer_hold(sb_viewer *viewer);
SB_API void sb_viewer_release(sb_viewer *viewer);
/* What the sliders show now. */
SB_API sb_settings sb_viewer_settings(sb_viewer *viewer);
/* Stops the thread and hangs up on every page. The pages must still leave, before or after this. */
SB_API void sb_viewer_close(sb_viewer *viewer);

/* A new page, whose first frames hold everything that there is to show. NULL if there are too many. */
SB_API sb_viewer_page *sb_viewer_join(sb_viewer *viewer);
/* Takes one message. A bad one is answered with an error frame. */
SB_API void sb_viewer_receive(sb_viewer_page *page, const void *message, size_t bytes);
/* Waits for news, and returns it as one message that lasts until the next call. NULL once hung up. */
SB_API const void *sb_viewer_next(sb_viewer_page *page, size_t *bytes);
/* Ends the waiting in sb_viewer_next(), for good. */
SB_API void sb_viewer_hang_up(sb_viewer_page *page);
/* Frees the page. No other call on it may be in progress. */
SB_API void sb_viewer_leave(sb_viewer_page *page);

typedef struct {
    const char *name, *text;
} sb_web_module;

/* The page's JavaScript modules, which are built into the library. The last row has no name. */
SB_API extern const sb_web_module sb_web_modules[];
