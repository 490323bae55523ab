#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <strings.h>

#include "cli.h"

static const sb_option OWN[] = {
    {"preset", "small|medium|standard", "64x64 of 48x48 (default), 256x256 of 96x96, 512x512 of 192x192", 0},
    {"phase", "FILE.tif", "also save the specimen's true phase, a pixel a scan step", 0},
    {"overwrite", NULL, "replace an earlier scan of that name", 0},
    {0},
};

static sb_status configure(const cli_call *call, sb_simulation *simulation, sb_error *err)
{
    sb_status status = sb_simulation_preset(cli_value(call, "preset"), simulation, err);
    const sb_option *option = NULL;
    for (size_t i = 0; status == SB_OK && (option = sb_simulation_option_at(i)); i++)
        if (cli_value(call, option->name))
            status =
                sb_simulation_set(simulation, option->name, option->value ? cli_value(call, option->name) : NULL, err);
    return status;
}

static sb_status save_phase(sb_context *context, const sb_simulation *s, const sb_target *target, sb_error *err)
{
    float *phase = calloc((size_t)s->scan[0] * (size_t)s->scan[1], sizeof *phase);
    if (!phase)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for --phase; close other programs");
    const sb_image image = {.name = "phase",
                            .values = phase,
                            .size = {s->scan[0], s->scan[1]},
                            .pixel_A = {s->optics.scan_step_A[0], s->optics.scan_step_A[1]}};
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
    const sb_target phase = {.path = cli_value(call, "phase"), .overwrite = overwrite, .inputs = kept};
    const char *ending = phase.path ? strrchr(phase.path, '.') : ".tif";
    if (!ending || (strcasecmp(ending, ".tif") != 0 && strcasecmp(ending, ".tiff") != 0))
        return sb_fail(err, SB_BAD_OPTION, "--phase %s: give a name that ends in .tif", phase.path);
    sb_simulation s;
    sb_context *context = NULL;
    sb_status status = configure(call, &s, err);
    if (status == SB_OK && phase.path)
        status = sb_target_check(&phase, err);
    if (status == SB_OK)
        status = cli_context(call, &context, err);
    if (status == SB_OK)
        status =
            sb_simulate_file(context, &s, &(sb_target){.path = path, .overwrite = overwrite, .inputs = kept + 1}, err);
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
    .more_own = sb_simulation_option_at,
    .run = run,
};
