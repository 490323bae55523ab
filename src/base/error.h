#pragma once
#include "sideband.h"

void sb_explain(sb_error *err, const char *format, ...) __attribute__((format(printf, 2, 3)));

/* Fills err and yields the status. A macro, so that static analysis sees which status comes back. */
#define sb_fail(err, status, ...) (sb_explain(err, __VA_ARGS__), (status))

#define SB_TRY(call)                     \
    do {                                 \
        const sb_status tried_ = (call); \
        if (tried_ != SB_OK)             \
            return tried_;               \
    } while (0)
