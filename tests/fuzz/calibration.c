/* Reads the input as a calibration.json. What is accepted must be accepted again once it is written out. */
#include <sideband.h>

#include "fuzz.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    sb_optics optics;
    sb_bytes text;
    sb_error err;
    if (sb_calibration_parse((const char *)data, size, "calibration.json", &optics, &err) != SB_OK)
        return 0;
    REQUIRE(sb_calibration_format(&optics, &text, &err) == SB_OK);
    REQUIRE(sb_calibration_parse(text.data, text.size, "calibration.json", &optics, &err) == SB_OK);
    sb_bytes_free(&text);
    return 0;
}
