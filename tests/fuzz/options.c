/* Reads the input as an option's name, a space, and its value. */
#include <sideband.h>
#include <string.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sb_options *options = NULL;
    sb_error err;
    char *name = strndup((const char *)data, size), *space = strchr(name, ' ');
    if (space)
        *space = '\0';
    REQUIRE(sb_options_create(NULL, &options, &err) == SB_OK);
    if (strcmp(name, "calibration") != 0) /* it would open any file */
        sb_options_set(options, name, space ? space + 1 : NULL, &err);
    sb_options_destroy(options);
    free(name);
    return 0;
}
