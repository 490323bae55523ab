/* Whether the frames lie in the rows that the scan's shape says. A frame follows from those before it except where a
 * row starts, and it resembles the frame above it. */
#pragma once
#include "read/order/traces.h"

typedef enum {
    SB_ORDER_OPEN,       /* the frames cannot tell */
    SB_ORDER_CONFIRMED,  /* the rows start where they should */
    SB_ORDER_SERPENTINE, /* every second row runs backwards */
    SB_ORDER_LATE_START, /* the rows have the right length, but start at another column */
    SB_ORDER_ROW_LENGTH, /* they have another length */
    SB_ORDER_TRIGGERS,   /* some of them lack frames, or have too many */
} sb_order_kind;

typedef struct {
    sb_order_kind kind;
    bool sure;         /* a fault is beyond doubt; a confirmation holds down to the last rows */
    bool to_last_row;  /* and even in each of those */
    bool proves_shape; /* the stated rows are so clear that nothing else need vouch for their length */
    size_t row_frames; /* from the start of one row to the next */
    size_t first;      /* the stored frame that starts the first whole row */

    double slide; /* in steps, by which each row lies to the side of the last; if nothing more is known */

    /* Of triggers: the longest run of sound rows, numbered from `first`; the first row that is not; and the tally. */
    size_t sound_rows[2], faulty_row, missed, extra;

    /* If rows that start in the wrong places can be put right: the stored frame for each position, which the scope
     * holds, and how many of the rows are whole. Positions whose frame was never recorded have that of the row above.
     */
    uint32_t *frames;
    size_t whole_rows;
} sb_order;

/* Smaller scans are left open. */
enum { SB_ORDER_LEAST_ROWS = 8, SB_ORDER_LEAST_COLUMNS = 16 };

static inline bool sb_order_is_faulty(const sb_order *order)
{
    return order->kind > SB_ORDER_CONFIRMED;
}

/* The traces are of the rows from `first_row` to the scan's end. Only those of a whole scan can make a fault sure.
 * With `faint`, an order that is left open is looked at again for fainter breaks, at several times the cost. */
sb_status sb_order_judge(sb_scope *scope, const sb_traces *traces, size_t first_row, size_t columns, bool faint,
                         sb_order *order, sb_error *err);
/* Rows that are a little longer than stated, and that the frames do not fill evenly, have spare frames. Any other
 * length makes another shape, which is the user's to give. */
bool sb_order_has_spare_frames(const sb_order *order, size_t frames, size_t columns);
/* The likeness of rows of this length, from frame `first` on, with every second one reversed; or 0, unless that is
 * clearly more than without. */
double sb_serpentine_likeness(const sb_traces *traces, size_t first, size_t columns, bool *sure);
/* Whether rows of `columns` repeat a tile of that length, as simulated scans often do. */
bool sb_repeats_tile(const sb_traces *traces, size_t columns, size_t length);
