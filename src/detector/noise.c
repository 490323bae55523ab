/* The noise is measured where there is no signal: in third differences along both axes of the scan, which pass only
 * detail that is finer than the probe. */
#include "detector/noise.h"

#include <math.h>

#include "base/memory.h"
#include "base/numbers.h"
#include "base/regression.h"

/* Square patches of positions, in strips so that they are cheap to decode; and the side of the pixels' window. These
 * give each correlation to about 0.01. */
enum { PATCH = 4, PATCHES = 48, MOST_STRIP_PATCHES = 24, WINDOW_PX = 32 };
/* A coarse scan lets some signal through, which is smooth over the disk. It is what still correlates at this lag. */
enum { BASELINE_LAG = SB_NOISE_REACH_PX + 1 };
/* Correlations that chance could give are left at zero, so that a clean detector's are exactly that. */
static const double LEAST_CORRELATION_SIGMAS = 3.5;
/* Pixels nearer the disk's edge also vary as the disk trembles. */
static const double EDGE_PX = 2;
/* A copied pixel adds twice its share by covariance with its source, and this much in a gap, where copies share one. */
static const double EXCESS_PER_COPY = 5;
/* The specimen's own scattering reaches the detector's corners at up to this share of the disk's level. */
static const double LEAST_PEDESTAL_SHARE = 0.01;
enum { LEAST_PEDESTAL_PIXELS = 16 };

double sb_noise_excess(const sb_noise *noise, int bin)
{
    double excess = 1 + EXCESS_PER_COPY * noise->copied_share;
    for (int axis = 0; axis < 2; axis++) {
        double all = 1, within = 1;
        for (int lag = 1; lag <= SB_NOISE_REACH_PX; lag++) {
            all += 2 * noise->correlation[axis][lag - 1];
            within += 2 * noise->correlation[axis][lag - 1] * fmax(0, 1 - (double)lag / bin);
        }
        excess *= all / within;
    }
    return excess;
}

double sb_noise_between_squares(const sb_noise *noise, int square_px)
{
    double apart = 1; /* the variance of the halves' difference, over that of their sum */
    for (int axis = 0; axis < 2; axis++) {
        double sum = 1, difference = 1;
        for (int lag = 1; lag <= SB_NOISE_REACH_PX; lag++) {
            sum += 2 * noise->correlation[axis][lag - 1];
            difference += 2 * noise->correlation[axis][lag - 1] * (1 - 2 * fabs(remainder((double)lag / square_px, 2)));
        }
        apart *= fmax(0, difference / sum);
    }
    return (1 - apart) / (1 + apart);
}

typedef struct {
    int patch[2];
    uint32_t positions[PATCHES * PATCH * PATCH], pixels[WINDOW_PX * WINDOW_PX];
    int places[WINDOW_PX * WINDOW_PX]; /* of the pixels, in the window */
    size_t patches, pixel_count;
    double products[2][BASELINE_LAG + 1], pairs[2][BASELINE_LAG + 1];
} sample;

static void add_patch(const sb_noise_source *source, int first_row, int first_column, sample *s)
{
    const size_t columns = (size_t)sb_counts_totals(source->counts)->scan[1], area = sb_area(s->patch);
    uint32_t *positions = s->positions + s->patches * area;
    for (int row = first_row; row < first_row + s->patch[0]; row++)
        for (int column = first_column; column < first_column + s->patch[1]; column++) {
            *positions = (uint32_t)(row * columns + column);
            if (source->unusable[*positions++])
                return;
        }
    s->patches++;
}

static void list_patches(const sb_noise_source *source, sample *s)
{
    const sb_region *r = &source->region;
    for (int axis = 0; axis < 2; axis++)
        s->patch[axis] = SB_MIN(PATCH, r->size[axis]);
    const int across = SB_MIN(MOST_STRIP_PATCHES, r->size[1] / s->patch[1]);
    const int strips = SB_MIN(PATCHES / across, r->size[0] / s->patch[0]), pitch = r->size[0] / strips;
    for (int strip = 0; strip < strips; strip++)
        for (int i = 0; i < across; i++)
            add_patch(source, r->first[0] + strip * pitch + (pitch - s->patch[0]) / 2,
                      r->first[1] + (r->size[1] - across * s->patch[1]) / 2 + i * s->patch[1], s);
}

static void list_pixels(const sb_noise_source *source, sample *s)
{
    const int *size = sb_counts_totals(source->counts)->detector;
    for (int place = 0; place < WINDOW_PX * WINDOW_PX; place++) {
        const int row = (int)source->center_px[0] - WINDOW_PX / 2 + place / WINDOW_PX;
        const int column = (int)source->center_px[1] - WINDOW_PX / 2 + place % WINDOW_PX;
        if (row < 0 || row >= size[0] || column < 0 || column >= size[1] || source->bad[row * size[1] + column] ||
            hypot(row - source->center_px[0], column - source->center_px[1]) >
                fmax(source->radius_px / 2, source->radius_px - EDGE_PX))
            continue;
        s->places[s->pixel_count] = place;
        s->pixels[s->pixel_count++] = (uint32_t)(row * size[1] + column);
    }
}

static void add_products(const float *patterns, sample *s)
{
    static const double DIFFERENCES[PATCH][PATCH] = {{1}, {1, -1}, {1, -2, 1}, {1, -3, 3, -1}};
    double window[WINDOW_PX * WINDOW_PX], sums[WINDOW_PX * WINDOW_PX] = {0}, squares = 0;
    for (int at = 0; at < s->patch[0] * s->patch[1]; at++, patterns += s->pixel_count) {
        const double weight =
            DIFFERENCES[s->patch[0] - 1][at / s->patch[1]] * DIFFERENCES[s->patch[1] - 1][at % s->patch[1]];
        squares += weight * weight;
        for (size_t i = 0; i < s->pixel_count; i++)
            sums[i] += weight * patterns[i];
    }
    for (size_t place = 0; place < SB_COUNT(window); place++)
        window[place] = NAN;
    for (size_t i = 0; i < s->pixel_count; i++)
        window[s->places[i]] = sums[i] / sqrt(squares);
    for (size_t i = 0; i < s->pixel_count; i++)
        for (int axis = 0; axis < 2; axis++) {
            const int place = s->places[i], room = WINDOW_PX - (axis ? place % WINDOW_PX : place / WINDOW_PX);
            for (int lag = 0; lag <= BASELINE_LAG && lag < room; lag++) {
                const double product = window[place] * window[place + (axis ? lag : lag * WINDOW_PX)];
                s->products[axis][lag] += isfinite(product) ? product : 0;
                s->pairs[axis][lag] += isfinite(product) != 0;
            }
        }
}

static void find_correlations(const sample *s, sb_noise *noise)
{
    const double variance = s->products[0][0] / fmax(1, s->pairs[0][0]);
    const double far_pairs = fmax(1, s->pairs[0][BASELINE_LAG] + s->pairs[1][BASELINE_LAG]);
    const double far = (s->products[0][BASELINE_LAG] + s->products[1][BASELINE_LAG]) / far_pairs;
    const double baseline = far > LEAST_CORRELATION_SIGMAS * variance / sqrt(far_pairs) && far < variance ? far : 0;
    noise->variance = variance - baseline;
    for (int axis = 0; axis < 2; axis++)
        for (int lag = 1; lag <= SB_NOISE_REACH_PX; lag++) {
            const double pairs = s->pairs[axis][lag], shared = s->products[axis][lag] / pairs - baseline;
            if (!(shared > LEAST_CORRELATION_SIGMAS * variance / sqrt(pairs)))
                break;
            noise->correlation[axis][lag - 1] = fmin(1, shared / noise->variance);
        }
}

static sb_status measure(const sb_noise_source *source, sb_scope *scope, sb_buffer *buffer, sb_noise *noise,
                         sb_error *err)
{
    sb_device *device = sb_counts_device(source->counts);
    sample *s = NULL;
    float *patterns = NULL;
    SB_NEW_IN(s, scope, 1, "the detector's noise", err);
    list_patches(source, s);
    list_pixels(source, s);
    const size_t area = sb_area(s->patch), values = area * s->pixel_count, bytes = values * sizeof *patterns;
    if (!s->patches || !values || area == 1)
        return SB_OK;
    SB_NEW_IN(patterns, scope, values, "the detector's noise", err);
    SB_TRY(device->memory->allocate(device, s->patches * bytes, "the detector's noise", buffer, err));
    SB_TRY(sb_counts_patterns(source->counts, s->positions, s->patches * area, s->pixels, s->pixel_count, buffer, err));
    for (size_t patch = 0; patch < s->patches; patch++) {
        SB_TRY(device->memory->download(device, buffer, patch * bytes, patterns, bytes, err));
        add_products(patterns, s);
    }
    find_correlations(s, noise);
    return SB_OK;
}

sb_status sb_measure_noise(const sb_noise_source *source, sb_noise *noise, sb_error *err)
{
    sb_device *device = sb_counts_device(source->counts);
    sb_scope scope = {.host = device->host};
    sb_buffer buffer = {0};
    const sb_status status = measure(source, &scope, &buffer, noise, err);
    device->memory->release(device, &buffer);
    return sb_scope_end(&scope, status);
}

/* The lower quartile of the outer half of what lies clear of the disk, which passes over diffracted disks. */
sb_status sb_measure_pedestal(sb_host *host, const sb_pattern *mean, const sb_disk *disk, double *pedestal,
                              sb_error *err)
{
    const double *center_px = disk->center_px, clear_px = sb_disk_longest_px(disk) + 2 * disk->edge_px;
    const double corner_px = hypot(fmax(center_px[0], mean->size[0] - 1 - center_px[0]),
                                   fmax(center_px[1], mean->size[1] - 1 - center_px[1]));
    double *levels = NULL;
    size_t count = 0;
    SB_NEW(levels, host, sb_area(mean->size), "the mean pattern", err);
    for (int row = 0; row < mean->size[0]; row++)
        for (int column = 0; column < mean->size[1]; column++) {
            const double value = mean->values[(size_t)row * mean->size[1] + column];
            if (isfinite(value) &&
                hypot(row - center_px[0], column - center_px[1]) > fmax(clear_px, (clear_px + corner_px) / 2))
                levels[count++] = value;
        }
    const double level = count < LEAST_PEDESTAL_PIXELS || disk->radius_px == 0 ? 0 : sb_quantile(levels, count, 0.25);
    *pedestal = fabs(level) > LEAST_PEDESTAL_SHARE * (disk->inside - level) && level < disk->inside ? level : 0;
    sb_free(levels);
    return SB_OK;
}
