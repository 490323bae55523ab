/* Fits a scan and saves the result: reconstruct FILE DIR [OPTION VALUE]... */
#include <sideband.h>
#include <stdio.h>

int main(int argc, char **argv)
{
    if (argc < 3 || argc % 2 == 0) {
        fprintf(stderr, "usage: %s FILE DIR kv 300 semiangle 30 step 0.373\n", argv[0]);
        return 2;
    }
    sb_error err;
    sb_options *options = NULL;
    sb_context *context = NULL;
    sb_scan *scan = NULL;
    sb_result *result = NULL;

    sb_status status = sb_options_create(NULL, &options, &err);
    for (int i = 3; i < argc && status == SB_OK; i += 2)
        status = sb_options_set(options, argv[i], argv[i + 1], &err);
    if (status == SB_OK)
        status = sb_context_create(options, &context, &err);
    if (status == SB_OK)
        status = sb_scan_open(context, argv[1], options, &scan, &err);
    if (status == SB_OK)
        status = sb_reconstruct(scan, options, &result, &err);
    if (status == SB_OK)
        status = sb_result_save_in(context, result, argv[2], false, &err);

    if (status == SB_OK) {
        const sb_image *phase = sb_result_image(result, "phase");
        printf("%d x %d pixels, C10 %.2f nm, %s\n", phase->size[0], phase->size[1],
               sb_result_optics(result)->lens_nm[0], sb_result_trusted(result) ? "trusted" : "not trusted");
    } else {
        fprintf(stderr, "%s\n", err.message);
    }
    sb_result_destroy(result);
    sb_scan_close(scan);
    sb_context_destroy(context);
    sb_options_destroy(options);
    return status != SB_OK;
}
