/* Opens a scan, and describes it. */
#include "pipeline/open.h"

#include <math.h>
#include <stdlib.h>

#include "base/memory.h"
#include "base/output.h"
#include "pipeline/budget.h"
#include "read/describe.h"

/* A detector step in 1/Å becomes an angle once the voltage is known. */
static void derive_detector_step(sb_reader *reader, const sb_optics *given)
{
    sb_optics *recorded = &reader->info.recorded;
    const double kV = isnan(given->voltage_kV) ? recorded->voltage_kV : given->voltage_kV;
    if (isnan(recorded->detector_step_mrad) && reader->info.detector_step_per_A > 0 && kV > 0) {
        recorded->detector_step_mrad = 1000 * sb_wavelength_A(kV) * reader->info.detector_step_per_A;
        json_t *from = json_object_get(reader->about, "from");
        json_object_set(from, "detector_step_mrad", json_object_get(from, "detector_step_per_A"));
    }
}

sb_status sb_scan_from_reader(sb_context *context, sb_reader *reader, const sb_options *options, sb_scan **scan,
                              sb_error *err)
{
    derive_detector_step(reader, &options->given);
    char *json = sb_reader_json(reader);
    if (!json || !(*scan = calloc(1, sizeof **scan))) {
        free(json);
        reader->close(reader);
        return sb_fail(err, SB_NO_MEMORY, "no memory is left to open a scan; close other programs");
    }
    **scan = (sb_scan){.context = context,
                       .reader = reader,
                       .repair = options->bad_pixels,
                       .json = json,
                       .spare_bytes = sb_spare_bytes};
    return SB_OK;
}

sb_status sb_scan_open(sb_context *context, const char *path, const sb_options *options, sb_scan **scan, sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_reader *reader = NULL;
    *scan = NULL;
    SB_TRY(sb_reader_open(&context->host, path, &chosen.read, &reader, err));
    return sb_scan_from_reader(context, reader, &chosen, scan, err);
}

sb_status sb_scan_wrap(sb_context *context, const sb_frame_source *source, const sb_options *options, sb_scan **scan,
                       sb_error *err)
{
    const sb_options chosen = sb_options_or_defaults(options);
    sb_reader *reader = NULL;
    *scan = NULL;
    SB_TRY(sb_reader_wrap_with(&context->host, source, &chosen.read, &reader, err));
    return sb_scan_from_reader(context, reader, &chosen, scan, err);
}

const sb_scan_info *sb_scan_describe(const sb_scan *scan)
{
    return &scan->reader->info;
}

const char *sb_scan_json(const sb_scan *scan)
{
    return scan->json;
}

sb_status sb_scan_summary(const sb_scan *scan, sb_bytes *text, sb_error *err)
{
    return sb_write_to_memory(sb_write_reader_summary, scan->reader, text, err);
}

sb_shape_guess sb_scan_shape_guess(const sb_scan *scan)
{
    if (!scan->reader->layout.guessed)
        return SB_GUESS_NONE;
    return scan->reader->layout.unconfirmed ? SB_GUESS_UNCONFIRMED : SB_GUESS_CONFIRMED;
}

const char *sb_scan_note(const sb_scan *scan, size_t index)
{
    return json_string_value(json_array_get(json_object_get(scan->reader->about, "notes"), index));
}

void sb_scan_close(sb_scan *scan)
{
    if (!scan)
        return;
    scan->context->host.used_bytes -= scan->callers_bytes;
    sb_free(scan->job);
    sb_counts_release(scan->counts);
    sb_free(scan->bad);
    sb_scope_end(&scan->order.memory, SB_OK);
    scan->reader->close(scan->reader);
    free(scan->json);
    free(scan);
}

sb_file_role sb_file_role_of(const char *path)
{
    return sb_reader_role(path);
}

const char *const *sb_scan_files(const sb_scan *scan)
{
    return scan->reader->files;
}

bool sb_scan_proven_whole(const sb_scan *scan)
{
    return scan->reader->proven_whole;
}
