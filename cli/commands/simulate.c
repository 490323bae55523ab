#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "cli.h"

/* The command's own three come first. The rest apply in this order, so each wins over the calibration. */
enum { FIRST_SETTING = 3 };
static const sb_option OWN[] = {
    {"preset", "small|medium|standard", "64x64 of 48x48 (default), 256x256 of 96x96, 512x512 of 192x192", 0},
    {"phase", "FILE.tif", "also save the specimen's true phase, a pixel a scan step", 0},
    {"overwrite", NULL, "replace an earlier scan of that name", 0},
    {"calibration", "FILE", "the optics, as in calibration.json", 0},
    {"scan", "RxC", "scan positions", 0},
    {"detector", "RxC", "detector pixels", 0},
    {"kv", "KV", "accelerating voltage", 0},
    {"semiangle", "MRAD", "convergence semiangle", 0},
    {"step", "A[,A]", "scan step in angstroms", 0},
    {"rotation", "DEG", "angle from detector to scan", 0},
    {"flip", NULL, "mirror the detector", 0},
    {"hold", "TERMS", "set lens terms, as C10=-8nm,C12=3nm,phi12=40", 0},
    {"specimen", "KIND", "crystal, amorphous, particles or vacuum", 0},
    {"peak", "RAD", "phase of the heaviest column of atoms", 0},
    {"depth", "NM", "specimen thickness", 0},
    {"tilt", "MRAD,MRAD", "lean of the columns along scan rows and columns", 0},
    {"electrons", "N", "electrons in a pattern", 0},
    {"background", "N", "stray counts in every pixel", 0},
    {"drift", "PX,PX,PX,PX", "descan: the disk's move over the scan's rows, then over its columns", 0},
    {"flagged", "N", "bad pixels that the file's mask flags", 0},
    {"stuck", "N", "bad pixels that nothing flags", 0},
    {"dtype", "uint8|uint16|uint32", "type of the counts", 0},
    {"tile", "N", "repeat the specimen every N steps, with fresh noise; 0 for never", 0},
    {"seed", "N", "chooses the specimen and the noise", 0},
    {0},
};

static sb_status configure(const cli_call *call, sb_simulation *simulation, sb_error *err)
{
    sb_status status = sb_simulation_preset(cli_value(call, "preset"), simulation, err);
    for (int at = FIRST_SETTING; OWN[at].name && status == SB_OK; at++)
        if (call->own_values[at])
            status = sb_simulation_set(simulation, OWN[at].name, OWN[at].value ? call->own_values[at] : NULL, err);
    return status;
}

static sb_status save_phase(sb_context *context, const sb_simulation *s, const sb_target *target, sb_error *err)
{
    float *phase = calloc((size_t)s->scan[0] * (size_t)s->scan[1], sizeof *phase);
    if (!phase)
        return cli_fail(err, SB_NO_MEMORY, "no memory is left for --phase; close other programs");
    const sb_image image = {
        "phase", phase, {s->scan[0], s->scan[1]}, {s->optics.scan_step_A[0], s->optics.scan_step_A[1]}};
    sb_status status = sb_simulate_phase(context, s, 1, phase, err);
    if (status == SB_OK)
        status = sb_save_tiff(&image, target, err);
    free(phase);
    return status;
}

static sb_status run(const cli_call *call, sb_error *err)
{
    const char *path = call->words[0];
    const bool overwrite = cli_value(call, "overwrite");
    const char *const kept[] = {path, cli_value(call, "calibration"), NULL};
    const sb_target phase = {cli_value(call, "phase"), overwrite, kept};
    sb_simulation s;
    sb_context *context = NULL;
    sb_status status = configure(call, &s, err);
    if (status == SB_OK && phase.path)
        status = sb_target_check(&phase, err);
    if (status == SB_OK)
        status = cli_context(call, &context, err);
    if (status == SB_OK)
        status = sb_simulate_file(context, &s, &(sb_target){path, overwrite, kept + 1}, err);
    if (status == SB_OK && phase.path)
        status = save_phase(context, &s, &phase, err);
    sb_context_destroy(context);
    if (status != SB_OK)
        return status;
    cli_clear_progress();
    printf("Wrote %s: %d x %d positions of %d x %d pixels. The true optics are in %.*struth.json.\n"
           "Reconstruct it with --kv %g --semiangle %g --step %g",
           path, s.scan[0], s.scan[1], s.detector[0], s.detector[1], (int)(strlen(path) - strlen("master.h5")), path,
           s.optics.voltage_kV, s.optics.semiangle_mrad, s.optics.scan_step_A[0]);
    if (s.optics.scan_step_A[1] != s.optics.scan_step_A[0])
        printf(",%g", s.optics.scan_step_A[1]);
    puts("");
    return SB_OK;
}

const cli_command cli_simulate = {
    .name = "simulate",
    .arguments = "OUT_master.h5",
    .summary = "Write a scan with known optics and shot noise, as an Arina does.\n\n"
               "The true optics go beside it, in OUT_truth.json. Options change the preset.",
    .examples = "  sideband simulate demo_master.h5\n"
                "  sideband simulate big_master.h5 --preset standard --scan 1024x1024\n"
                "  sideband simulate hard_master.h5 --specimen amorphous --electrons 300 --drift 2,0,0,2 --stuck 3\n",
    .least_words = 1,
    .most_words = 1,
    .uses = SB_FOR_CONTEXT,
    .own = OWN,
    .run = run,
};
