#include "io/result.h"

sb_status sb_calibration_read(const char *path, sb_optics *optics, char *unknown_keys, size_t unknown_keys_bytes,
                              sb_error *err)
{
    return sb_fail(err, SB_BAD_OPTION, "calibration files cannot be read yet");
}
