/* The frame of a plot in the report, as SVG of 1000 by 600 units. Places are whole numbers, because a locale may print
 * a decimal comma. */
#pragma once
#include <stdio.h>

typedef struct {
    const char *title, *x_label, *y_label; /* which need no escaping */
    double left, right, bottom, top;       /* the values at the edges */
} sb_plot;

/* Opens a <figure> and its <svg>, and draws the grid. */
void sb_plot_open(FILE *page, const sb_plot *plot);
/* Values beyond an edge lie on it. */
long sb_plot_x(const sb_plot *plot, double x);
long sb_plot_y(const sb_plot *plot, double y);
