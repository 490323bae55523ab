/* The library's callbacks, for ctypes. Python raises KeyboardInterrupt on entering a function, before any `try` of its
 * own, and ctypes would drop it. So these resume a generator that waits inside a `try`. A generator takes no
 * arguments, which therefore travel in the struct; and unless Python sets `done`, the call in progress ends. */
#pragma once
#include <sideband.h>

typedef struct {
    void (*resume)(void);
    bool done;
    const char *stage;
    double fraction, due_s;
} sb_python_watch;

typedef struct {
    void (*resume)(void);
    bool done;
    size_t first_frame, frames;
    void *out;
} sb_python_reader;

/* An sb_progress whose `user` is an sb_python_watch. */
SB_API bool sb_python_progress(void *user, const char *stage, double fraction);
/* The `read` of an sb_frame_source whose `user` is an sb_python_reader. */
SB_API sb_status sb_python_read(void *user, size_t first_frame, size_t frames, void *out, sb_error *err);
