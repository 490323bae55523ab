#include "result/plot.h"

#include <math.h>

long sb_plot_x(const sb_plot *plot, double x)
{
    return lround(1000 * fmin(1, fmax(0, (x - plot->left) / (plot->right - plot->left))));
}

long sb_plot_y(const sb_plot *plot, double y)
{
    return lround(600 * fmin(1, fmax(0, (y - plot->top) / (plot->bottom - plot->top))));
}

static void draw_ticks(FILE *page, const sb_plot *plot, int upright)
{
    const double ends[2] = {upright ? plot->left : plot->bottom, upright ? plot->right : plot->top};
    const double low = fmin(ends[0], ends[1]), high = fmax(ends[0], ends[1]), most = (high - low) / 3;
    const double decade = pow(10, floor(log10(most))), step = decade * (most >= 5 * decade   ? 5
                                                                        : most >= 2 * decade ? 2
                                                                                             : 1);
    for (int tick = 0; tick < 10; tick++) {
        const double value = (ceil(low / step) + tick) * step + 0; /* never -0 */
        if (!(value <= high))
            return;
        const long x = sb_plot_x(plot, value), y = sb_plot_y(plot, value);
        if (upright)
            fprintf(page, "<path class=\"grid\" d=\"M%ld 0V600\"/><text x=\"%ld\" y=\"640\">%g</text>", x, x, value);
        else
            fprintf(page, "<path class=\"grid\" d=\"M0 %ldH1000\"/><text x=\"-45\" y=\"%ld\">%g</text>", y, y + 10,
                    value);
    }
}

void sb_plot_open(FILE *page, const sb_plot *plot)
{
    fprintf(page, "<figure><svg class=\"plot\" role=\"img\" aria-label=\"%s\" viewBox=\"-140 -20 1190 730\">",
            plot->title);
    draw_ticks(page, plot, 0);
    draw_ticks(page, plot, 1);
    fprintf(page, "<text x=\"500\" y=\"690\">%s</text><text transform=\"translate(-108 300)rotate(-90)\">%s</text>",
            plot->x_label, plot->y_label);
}
