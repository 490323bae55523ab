#include "support.h"

sb_status viewer_no_memory(sb_error *err)
{
    return sb_fail(err, SB_NO_MEMORY, "no memory is left for the viewer; close other programs");
}
