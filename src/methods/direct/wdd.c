#include "methods/direct/wdd.h"

#include <string.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "math/scalar.h"

#include "math/wdd.h"

/* The smoothed overlap has long tails, so it is made on a grid four times as wide as the disk. */
enum { SIDE = SB_WDD_SIDE, PERIOD = 8 * SIDE, TABLE_FLOATS = SB_WDD_CELLS * SB_WDD_CELL_FLOATS };

/* A blurred or misplaced edge of the disk lowers the mean, but must not make it vanish: at least this share of what a
 * sharp disk would give. */
static const double LEAST_MEAN_SHARE = 0.05;

static float *grid_at(float *grid, int along, int across)
{
    return grid + 2 * (size_t)((along + PERIOD) % PERIOD * PERIOD + (across + PERIOD) % PERIOD);
}

/* In the table's cells. An edge narrower than one of them would alias. */
static float aperture_at(double radius_px, int along, int across)
{
    const double cell = (1 + 0.5 / radius_px) / SIDE, distance = cell * sqrt(along * along + across * across);
    return (float)fmin(1, fmax(0, (1 - distance) / fmax(cell, 1 / radius_px) + 0.5));
}

/* Fills the grid with the overlap of two apertures `apart` cells apart, and returns its sum. */
static double draw_overlap(double radius_px, int apart, float *grid)
{
    double area = 0;
    memset(grid, 0, (size_t)2 * PERIOD * PERIOD * sizeof *grid);
    for (int along = apart - SIDE; along <= SIDE; along++)
        for (int across = -SIDE; across <= SIDE; across++)
            area += *grid_at(grid, along, across) =
                aperture_at(radius_px, along, across) * aperture_at(radius_px, along - apart, across);
    return area;
}

static sb_status smooth(sb_device *cpu, float ridge, float *grid, sb_error *err)
{
    const int size[2] = {PERIOD, PERIOD};
    SB_TRY(sb_fft2(cpu, grid, size, false, err));
    for (float *z = grid; z < grid + 2 * sb_area(size); z += 2) {
        const float power = z[0] * z[0] + z[1] * z[1], gain = power / (power + ridge) / (PERIOD * PERIOD);
        z[0] *= gain;
        z[1] *= gain;
    }
    return sb_fft2(cpu, grid, size, true, err);
}

/* Copies the grid to the corners of one face of a layer of cells. */
static void fill_face(float *grid, int layer, int face, float *table)
{
    float *cell = table + (size_t)layer * SIDE * SIDE * SB_WDD_CELL_FLOATS;
    for (int along = 0; along < SIDE; along++)
        for (int across = 0; across < SIDE; across++, cell += SB_WDD_CELL_FLOATS)
            for (int farther = 0; farther < 2; farther++)
                for (int corner = 0; corner < 4; corner++)
                    cell[8 * farther + 4 * face + corner] =
                        *grid_at(grid, (farther ? -1 : 1) * (along + corner / 2), across + corner % 2);
}

static sb_status make(sb_scope *scope, sb_device *cpu, double radius_px, sb_wdd_filter *filter, sb_error *err)
{
    const char *what = "the weights of wdd";
    sb_device *device = filter->device;
    float *grid = NULL;
    SB_NEW_IN(grid, scope, (size_t)2 * PERIOD * PERIOD, what, err);
    SB_NEW(filter->table, scope->host, TABLE_FLOATS, what, err);
    const double ridge = SB_WDD_RIDGE * pow(draw_overlap(radius_px, 0, grid), 2);
    for (int apart = 0; apart < 2 * SIDE; apart++) { /* at the last face the apertures have parted */
        draw_overlap(radius_px, apart, grid);
        SB_TRY(smooth(cpu, (float)ridge, grid, err));
        fill_face(grid, apart, 0, filter->table);
        if (apart > 0)
            fill_face(grid, apart - 1, 1, filter->table);
    }
    return sb_buffer_of(device, filter->table, TABLE_FLOATS * sizeof(float), what, &filter->on_device, err);
}

sb_status sb_wdd_filter_make(sb_device *cpu, const sb_bright_field *bright, sb_wdd_filter *filter, sb_error *err)
{
    if (filter->device)
        return SB_OK;
    filter->device = bright->device;
    sb_scope scope = {.host = bright->device->host};
    const sb_status status = sb_scope_end(&scope, make(&scope, cpu, bright->radius_px, filter, err));
    if (status != SB_OK)
        sb_wdd_filter_release(filter);
    return status;
}

double sb_wdd_mean(const sb_wdd_filter *filter, const sb_bright_field *bright, const sb_probe *probe)
{
    const double pedestal = bright->noise.pedestal * (double)sb_area(bright->region.size);
    double measured = 0, sharp = 0;
    for (size_t i = 0; i < bright->count; i++) {
        const sb_ray u = sb_ray_at(probe, 2, bright->offsets[i].row_px, bright->offsets[i].column_px);
        const sb_wdd_place at = sb_wdd_place_of(probe, u, 1e-6F, 0); /* next to q = 0, which has no direction */
        const double weight =
            u.aperture * u.aperture - sb_wdd_smoothed(filter->table + (size_t)at.cell * SB_WDD_CELL_FLOATS, at);
        measured += bright->totals[i] != 0 ? weight * (bright->totals[i] - pedestal) : 0;
        sharp += weight * u.aperture * u.aperture;
    }
    return fmax(measured, LEAST_MEAN_SHARE * fabs(sharp) * sb_bright_field_total(bright) / bright->area_px);
}

void sb_wdd_filter_release(sb_wdd_filter *filter)
{
    if (filter->device)
        filter->device->memory->release(filter->device, &filter->on_device);
    sb_free(filter->table);
    *filter = (sb_wdd_filter){0};
}
