#include "methods/direct/fit/order.h"

#include <math.h>
#include <stdlib.h>
#include <string.h>

#include "base/numbers.h"
#include "device/cpu/fourier.h"
#include "methods/direct/fit/slips.h"

/* After a jump the rows agree better at some shift than at any within so many steps of none: by this factor, and then
 * by so much more. The second bound is for a shift with no rival, since a lattice matches at several. The odds
 * against each trial are added to its nats. */
static const struct {
    double steps, factor, nats;
} ANY_JUMP = {0.5, 2.5, 18}, LONE_JUMP = {2, 1.5, 4.5};
static const double MOST_RIVAL_SHARE = 0.6;
/* At a seam the columns on each side agree this much less than the rows' ends do, and by at most this share of it. */
static const double LEAST_SEAM_NATS = 25, MOST_SEAM_SHARE = 0.2;
/* Or the ends agree better, by this factor and then by so much more, than at the seam and than in any other rows. */
static const double LEAST_ENDS_FACTOR = 1.5, LEAST_ENDS_NATS = 10;

/* ---- Missed triggers ---- */

typedef struct {
    double nats; /* beyond what is needed */
    int steps;
} jump;

/* The best agreement at the half steps that lie so near to none, or 0. */
static double nats_within(const sb_neighbours *rows, const float complex *shifts, double steps)
{
    double most = 0;
    for (int halves = (int)(-2 * steps); halves <= 2 * steps; halves++) {
        double nats = 0;
        for (size_t wave = 0; wave < rows->waves; wave++)
            nats += creal(shifts[rows->cycles[wave]] * cexp(halves * sb_rad_per_step(rows, wave) / 2 * I));
        most = fmax(most, nats);
    }
    return most;
}

static bool has_rival(const float complex *shifts, int length, int steps)
{
    const int peak_steps = 4;
    for (int on = peak_steps; on <= length - peak_steps; on++)
        if (crealf(shifts[(steps + on) % length]) > MOST_RIVAL_SHARE * crealf(shifts[steps]))
            return true;
    return false;
}

/* Between the rows before `row` and those from `row + skipped` on. `shifts` has a place for each column. */
static sb_status weigh_jump(sb_device *cpu, const sb_neighbours *rows, size_t row, size_t skipped,
                            float complex *shifts, jump *best, sb_error *err)
{
    memset(shifts, 0, (size_t)rows->length * sizeof *shifts);
    for (size_t apart = 1 + skipped; apart <= SB_NEIGHBOURS; apart++)
        for (size_t back = 1; back + skipped <= apart && back <= row; back++)
            for (size_t wave = 0; wave < rows->waves && row - back + apart < rows->lines; wave++)
                shifts[rows->cycles[wave]] += sb_neighbour_nats(rows, row - back, apart)[wave];
    const double any_nats = ANY_JUMP.factor * nats_within(rows, shifts, ANY_JUMP.steps) + ANY_JUMP.nats;
    const double lone_nats = LONE_JUMP.factor * nats_within(rows, shifts, LONE_JUMP.steps) + LONE_JUMP.nats +
                             log(2.0 * (double)rows->lines * rows->length);
    SB_TRY(sb_fft2(cpu, (float *)shifts, (int[]){1, rows->length}, false, err));
    int steps = 1;
    for (int other = 2; other < rows->length; other++)
        steps = crealf(shifts[other]) > crealf(shifts[steps]) ? other : steps;
    const double needed = has_rival(shifts, rows->length, steps) ? any_nats : fmin(any_nats, lone_nats);
    if (crealf(shifts[steps]) - needed > best->nats)
        *best = (jump){crealf(shifts[steps]) - needed, steps};
    return SB_OK;
}

/* Many frames lost at once move the later rows by any number of steps. The row that they were lost from may belong to
 * neither side. Those near it show the jump too, so only the clearest counts. */
static sb_status find_jumps(sb_device *cpu, sb_scope *scope, const sb_neighbours *rows, int *slips, sb_error *err)
{
    enum { NEAR_ROWS = 4 };
    float complex *shifts = NULL;
    jump *jumps = NULL;
    SB_NEW_IN(shifts, scope, (size_t)rows->length, SB_TESTING_ORDER, err);
    SB_NEW_IN(jumps, scope, rows->lines, SB_TESTING_ORDER, err);
    for (size_t row = 1; row < rows->lines; row++)
        for (size_t skipped = 0; skipped < 2; skipped++)
            SB_TRY(weigh_jump(cpu, rows, row, skipped, shifts, &jumps[row], err));
    for (size_t row = 1; row < rows->lines; row++) {
        bool clearest = true;
        for (size_t other = row - SB_MIN(row, NEAR_ROWS); other < SB_MIN(rows->lines, row + NEAR_ROWS + 1); other++)
            clearest &= jumps[other].nats <= jumps[row].nats;
        slips[row] = clearest ? jumps[row].steps : 0;
    }
    return SB_OK;
}

/* `slips` has each row's missed triggers, less its extra ones. */
static void tally(const int *slips, size_t rows, size_t columns, sb_order *order)
{
    enum { MARGIN = 2 }; /* rows, by which a slip may be misplaced */
    *order = (sb_order){.kind = SB_ORDER_TRIGGERS, .row_frames = columns, .faulty_row = SIZE_MAX};
    for (size_t row = 0, top = 0; row <= rows; row++) {
        if (row < rows && !slips[row])
            continue;
        /* Leaving out the frames before `first` loses a row if the rows start early. */
        const size_t lost = order->missed > order->extra, bottom = row < rows ? row - SB_MIN(row, MARGIN) : rows;
        if (bottom > top + order->sound_rows[1] - order->sound_rows[0]) {
            order->first = (order->extra + (columns - 1) * order->missed) % columns;
            order->sound_rows[0] = top - lost;
            order->sound_rows[1] = bottom - (order->first != 0);
        }
        if (row < rows) {
            *(slips[row] > 0 ? &order->missed : &order->extra) += (size_t)abs(slips[row]);
            order->faulty_row = SB_MIN(order->faulty_row, row);
        }
        top = row + 1 + MARGIN;
    }
}

/* Whether the signal is much the same so many steps further along an axis. */
static bool repeats_after(const sb_ranking *ranking, int axis, int size, int steps)
{
    const double least_likeness = 0.8;
    double like = 0, power = 0;
    for (size_t i = 0; i < ranking->count; i++)
        if (sb_stands_out(ranking, ranking->power[i])) {
            const int cycles = axis ? ranking->frequencies[i].column : ranking->frequencies[i].row;
            like += (ranking->power[i] - ranking->floor_power) * cos(2 * SB_PI * cycles * steps / size);
            power += ranking->power[i] - ranking->floor_power;
        }
    return like > least_likeness * power * (size - steps) / size;
}

/* Simulated scans often repeat a square tile, whose seams could pass for missed triggers. */
static bool is_seam_of_tiles(const sb_ranking *ranking, const sb_neighbours *rows, int row)
{
    const int least_tile = 16, count = (int)rows->lines;
    for (int tile = least_tile; tile <= SB_MIN(row + 1, count / 2); tile++)
        if ((row + 1) % tile <= 2 && repeats_after(ranking, 0, count, tile) &&
            (tile > rows->length / 2 || repeats_after(ranking, 1, rows->length, tile)))
            return true;
    return false;
}

/* Takes out the slips at seams, and returns whether any are left. */
static bool sift(const sb_ranking *ranking, const sb_neighbours *rows, int *slips)
{
    bool any = false;
    for (int row = 0; row < (int)rows->lines; row++) {
        slips[row] = slips[row] && !is_seam_of_tiles(ranking, rows, row) ? slips[row] : 0;
        any |= slips[row] != 0;
    }
    return any;
}

static sb_status test_rows(sb_device *cpu, sb_scope *scope, const sb_ranking *ranking, const sb_neighbours *rows,
                           size_t columns, sb_order *order, sb_error *err)
{
    int *jumps = NULL, *slips = NULL;
    SB_NEW_IN(jumps, scope, rows->lines, SB_TESTING_ORDER, err);
    SB_NEW_IN(slips, scope, rows->lines, SB_TESTING_ORDER, err);
    SB_TRY(find_jumps(cpu, scope, rows, jumps, err));
    SB_TRY(sb_find_slips(scope, rows, slips, err));
    const bool jumped = sift(ranking, rows, jumps), slipped = sift(ranking, rows, slips);
    /* Only the search for slips can count single steps, and it can make nothing of longer jumps. */
    bool long_jump = false;
    for (size_t row = 0; row < rows->lines; row++)
        long_jump |= jumps[row] > 1 && jumps[row] < rows->length - 1;
    if (jumped || slipped)
        tally(long_jump || !slipped ? jumps : slips, rows->lines, columns, order);
    return SB_OK;
}

/* ---- A late start ---- */

/* Of the pairs of columns on each side of the cut before `column`. Those that go round from the last column to the
 * first are taken so many rows further down. */
static double across_nats(const sb_neighbours *columns, size_t column, int rows_down)
{
    double sum = 0;
    for (size_t wave = 0; wave < columns->waves; wave++) {
        float complex sums[2] = {0, 0};
        for (size_t apart = 1; apart <= SB_NEIGHBOURS; apart++)
            for (size_t back = 1; back <= apart; back++) {
                const size_t earlier = (column + columns->lines - back) % columns->lines;
                sums[earlier + apart >= columns->lines] += sb_neighbour_nats(columns, earlier, apart)[wave];
            }
        sum += creal(sums[0] + sums[1] * cexp(rows_down * sb_rad_per_step(columns, wave) * I));
    }
    return sum;
}

/* After a late start each row runs on into the next, and breaks elsewhere. The ends of a simulated scan's rows may meet
 * too, but then best within one row. */
static void test_columns(const sb_neighbours *columns, sb_order *order)
{
    const double ends_nats = across_nats(columns, 0, 1);
    double least = INFINITY;
    size_t seam = 0;
    for (size_t column = 1; column < columns->lines; column++) {
        const double nats = across_nats(columns, column, 1);
        seam = nats < least ? column : seam;
        least = fmin(least, nats);
    }
    if (ends_nats <= fmax(across_nats(columns, 0, 0), across_nats(columns, 0, 2)))
        return;
    double by_chance = fmax(0, least);
    for (int rows_down = 3; rows_down < columns->length; rows_down++)
        by_chance = fmax(by_chance, across_nats(columns, 0, rows_down));
    if ((ends_nats > LEAST_SEAM_NATS + fmax(-ends_nats, least) && least < MOST_SEAM_SHARE * ends_nats) ||
        ends_nats > LEAST_ENDS_FACTOR * by_chance + LEAST_ENDS_NATS)
        *order = (sb_order){.kind = SB_ORDER_LATE_START, .row_frames = columns->lines, .first = seam};
}

sb_status sb_test_lines(const sb_bright_field *bright, const sb_ranking *ranking, const sb_fit_request *request,
                        sb_fit *fit, sb_error *err)
{
    sb_neighbours lines;
    sb_scope scope = {.host = bright->device->host};
    /* Slips can be placed and a slide cannot, so they are looked for even if the rows slide a little. */
    if (fit->frames.kind != SB_ORDER_ROW_LENGTH) {
        sb_status status = sb_compare_neighbours(request->cpu, bright, ranking, &fit->optics, 0, &scope, &lines, err);
        if (status == SB_OK)
            status = test_rows(request->cpu, &scope, ranking, &lines, (size_t)request->row_frames, &fit->frames, err);
        SB_TRY(sb_scope_end(&scope, status));
    }
    if (sb_order_is_faulty(&fit->frames) || bright->region.size[1] < request->row_frames)
        return SB_OK;
    const sb_status status = sb_compare_neighbours(request->cpu, bright, ranking, &fit->optics, 1, &scope, &lines, err);
    if (status == SB_OK)
        test_columns(&lines, &fit->frames);
    return sb_scope_end(&scope, status);
}
