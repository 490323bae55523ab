/* Writes a scan, or a cropped and binned part of it, as another file. */
#include <math.h>
#include <string.h>

#include "base/input.h"
#include "base/numbers.h"
#include "base/values.h"
#include "detector/scan.h"
#include "device/cpu/repair.h"
#include "read/formats/npy.h"
#include "write/arina.h"
#include "write/writers.h"

static const size_t BATCH_BYTES = 1 << 20;

typedef struct {
    sb_scope scope;
    sb_scan *scan;
    sb_region region, crop;
    int bin;
    bool repair;
    sb_scan_output output;
    size_t in_bytes, out_bytes; /* of a frame */
    uint8_t *stored;            /* a batch for each worker; NULL if frames stay as they are stored */

    /* For .npy. */
    sb_output file;
    uint8_t *made;
    size_t first_batch;
} conversion;

static sb_status reshape(const conversion *c, const uint8_t *frame, uint8_t *out, sb_error *err)
{
    const sb_scan_info *in = &c->scan->reader->info, *info = &c->output.info;
    const size_t value_bytes = sb_type_bytes(in->type), width = (size_t)in->detector[1],
                 columns = (size_t)info->detector[1];
    for (int row = 0; row < info->detector[0]; row++, out += columns * sb_type_bytes(info->type)) {
        const uint8_t *corner =
            frame + ((size_t)(c->crop.first[0] + row * c->bin) * width + (size_t)c->crop.first[1]) * value_bytes;
        if (c->bin == 1)
            memcpy(out, corner, columns * value_bytes);
        else if (!sb_bin_row(corner, in->type, width, c->bin, columns, out))
            return sb_fail(err, SB_BAD_INPUT, "binned values do not fit %s; give a smaller --bin",
                           sb_type_name(info->type));
    }
    return SB_OK;
}

static sb_status make_frames(void *user, size_t first, size_t count, int worker, void *out, sb_error *err)
{
    const conversion *c = user;
    sb_reader *reader = c->scan->reader;
    sb_frames *frames = c->scan->order.stored ? c->scan->order.stored : reader->frames;
    const size_t columns = (size_t)c->region.size[1];
    uint8_t *stored = c->stored ? c->stored + (size_t)worker * c->output.batch_frames * c->in_bytes : out;
    for (size_t done = 0, run = 0; done < count; done += run) {
        const size_t row = (first + done) / columns + (size_t)c->region.first[0], column = (first + done) % columns;
        run = SB_MIN(count - done, columns - column);
        SB_TRY(frames->read(frames, row * (size_t)reader->info.scan[1] + (size_t)c->region.first[1] + column, run,
                            stored + done * c->in_bytes, err));
    }
    if (c->repair)
        SB_TRY(sb_repair_frames(c->scope.host, &reader->info, c->scan->bad, c->scan->repair, stored, count, err));
    for (size_t i = 0; c->stored && i < count; i++)
        SB_TRY(reshape(c, stored + i * c->in_bytes, (uint8_t *)out + i * c->out_bytes, err));
    return SB_OK;
}

static sb_status verify(void *user, sb_error *err)
{
    const conversion *c = user;
    return sb_reader_verify(c->scan->reader, SB_OK, err);
}

static sb_status write_batch(void *job, size_t index, int worker, sb_error *err)
{
    conversion *c = job;
    const size_t batch = c->output.batch_frames, first = (c->first_batch + index) * batch;
    const size_t count = SB_MIN(batch, sb_area(c->region.size) - first);
    uint8_t *made = c->made + (size_t)worker * batch * c->out_bytes;
    SB_TRY(make_frames(c, first, count, worker, made, err));
    return sb_output_write_at(&c->file, made, count * c->out_bytes, SB_NPY_HEADER_BYTES + first * c->out_bytes, err);
}

static sb_status write_npy(conversion *c, sb_error *err)
{
    sb_host *host = c->scope.host;
    const sb_scan_info *info = &c->output.info;
    const sb_array array = {NULL, info->type, 4, {info->scan[0], info->scan[1], info->detector[0], info->detector[1]}};
    char header[SB_NPY_HEADER_BYTES];
    sb_npy_header(&array, header);
    if (c->output.shape_is_guess) /* it fits, as a square scan's sides have at most five digits */
        memcpy(header + sizeof header - sizeof SB_NPY_GUESS_MARK, SB_NPY_GUESS_MARK, sizeof SB_NPY_GUESS_MARK - 1);
    SB_TRY(sb_output_write_at(&c->file, header, sizeof header, 0, err));
    SB_NEW_IN(c->made, &c->scope, (size_t)host->threads * c->output.batch_frames * c->out_bytes, "frames to write",
              err);
    const size_t batches = sb_div_up(sb_area(info->scan), c->output.batch_frames), step = 32 * (size_t)host->threads;
    for (; c->first_batch < batches; c->first_batch += step) {
        SB_TRY(sb_report(host, c->output.stage, (double)c->first_batch / (double)batches, err));
        SB_TRY(sb_parallel(host, SB_MIN(step, batches - c->first_batch), write_batch, c, err));
    }
    return verify(c, err);
}

static sb_status take_part(const char *option, const int size[2], sb_region *part, sb_error *err)
{
    if (!part->size[0])
        *part = (sb_region){.size = {size[0], size[1]}};
    if (part->first[0] + part->size[0] <= size[0] && part->first[1] + part->size[1] <= size[1])
        return SB_OK;
    return sb_fail(err, SB_BAD_OPTION, "%s reaches past the edge; keep it within 0:%d,0:%d", option, size[0], size[1]);
}

/* A binned pixel is flagged if any of its pixels is. */
static sb_status bin_mask(conversion *c, sb_error *err)
{
    const sb_reader *reader = c->scan->reader;
    const int *size = c->output.info.detector;
    uint8_t *flagged = NULL;
    if (!reader->flagged || c->repair)
        return SB_OK;
    SB_NEW_IN(flagged, &c->scope, sb_area(size), "the pixel mask", err);
    for (int row = 0; row < size[0] * c->bin; row++)
        for (int column = 0; column < size[1] * c->bin; column++)
            flagged[row / c->bin * size[1] + column / c->bin] |=
                reader->flagged[(c->crop.first[0] + row) * reader->info.detector[1] + c->crop.first[1] + column];
    c->output.flagged = flagged;
    return SB_OK;
}

static void take_optics(const sb_optics *given, int bin, sb_scan_info *info)
{
    sb_optics *optics = &info->recorded;
    optics->voltage_kV = isnan(given->voltage_kV) ? optics->voltage_kV : given->voltage_kV;
    optics->semiangle_mrad = isnan(given->semiangle_mrad) ? optics->semiangle_mrad : given->semiangle_mrad;
    optics->detector_step_mrad *= bin;
    if (!isnan(given->scan_step_A[0])) {
        memcpy(optics->scan_step_A, given->scan_step_A, sizeof optics->scan_step_A);
        info->step_uncertain = false;
    }
}

/* A guessed square is written as a guess, to be tested again. A part cut from it has a shape of its own. */
static sb_status pass_on_guess(conversion *c, sb_error *err)
{
    const sb_reader *reader = c->scan->reader;
    const int *size = reader->info.scan;
    const bool whole = size[0] == size[1] && sb_area(c->region.size) == sb_area(size);
    c->output.shape_is_guess = reader->layout.guessed && whole;
    if (whole || !reader->layout.unconfirmed)
        return SB_OK;
    return sb_fail(err, SB_BAD_OPTION,
                   "rows of %d frames are a guess that the patterns cannot confirm, and a part of the scan would "
                   "record it as a fact; give the shape with --scan",
                   size[1]);
}

static sb_status plan(conversion *c, const sb_options *options, sb_error *err)
{
    const sb_scan_info *in = &c->scan->reader->info;
    sb_scan_info *info = &c->output.info;
    SB_TRY(take_part("--region", in->scan, &c->region, err));
    SB_TRY(pass_on_guess(c, err));
    SB_TRY(take_part("--crop", in->detector, &c->crop, err));
    if (c->bin > SB_MIN(c->crop.size[0], c->crop.size[1]))
        return sb_fail(err, SB_BAD_OPTION, "--bin %d is more than the %d x %d pixels that there are; give less", c->bin,
                       c->crop.size[0], c->crop.size[1]);
    *info = *in;
    info->type = c->bin > 1 ? sb_binned_type(in->type, c->bin) : in->type;
    for (int axis = 0; axis < 2; axis++) {
        info->scan[axis] = c->region.size[axis];
        info->detector[axis] = c->crop.size[axis] / c->bin;
    }
    take_optics(&options->given, c->bin, info);
    c->in_bytes = sb_area(in->detector) * sb_type_bytes(in->type);
    c->out_bytes = sb_area(info->detector) * sb_type_bytes(info->type);
    c->output.batch_frames = sb_div_up(BATCH_BYTES, c->in_bytes);
    if (sb_area(info->detector) < sb_area(in->detector))
        SB_NEW_IN(c->stored, &c->scope, (size_t)c->scope.host->threads * c->output.batch_frames * c->in_bytes,
                  "frames to convert", err);
    return bin_mask(c, err);
}

static sb_status convert(conversion *c, const sb_options *options, const sb_target *target, sb_error *err)
{
    const bool arina = sb_path_ends(target->path, "_master.h5");
    if (!arina && !sb_path_ends(target->path, ".npy"))
        return sb_fail(err, SB_BAD_OPTION, "cannot tell what to write as %s; end its name in .npy or _master.h5",
                       target->path);
    SB_TRY(sb_scan_budget(c->scan, options, SB_FOR_CONVERT | (c->repair ? SB_FOR_COUNTS : 0), 0, err));
    SB_TRY(plan(c, options, err));
    if (c->repair && !c->scan->bad) /* finds the pixels that are faulty though not flagged */
        SB_TRY(sb_scan_need(c->scan, false, NULL, err));
    if (arina)
        return sb_arina_write(c->scope.host, target->path, &c->output, err);
    SB_TRY(sb_output_open(&c->file, target, err));
    return sb_output_end(&c->file, write_npy(c, err), err);
}

sb_status sb_scan_convert(sb_scan *scan, const sb_options *options, bool repair, const char *path, bool overwrite,
                          sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    const sb_target target = {path, overwrite, scan->reader->files};
    conversion c = {
        .scope.host = &scan->context->host,
        .scan = scan,
        .region = chosen.region,
        .crop = chosen.read.crop,
        .bin = SB_MAX(1, chosen.read.bin),
        .repair = repair && scan->repair != SB_BAD_PIXELS_NONE,
        .output =
            {
                .make = make_frames,
                .verify = verify,
                .user = &c,
                .stage = "converting",
                .overwrite = overwrite,
                .inputs = target.inputs,
            },
    };
    const sb_status status = sb_scope_end(&c.scope, convert(&c, &chosen, &target, err));
    return status == SB_OK ? SB_OK : sb_reader_verify(scan->reader, status, err); /* which may be the true cause */
}
