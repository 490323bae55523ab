#include "support.h"

sb_status viewer_no_memory(sb_error *err)
{
    return sb_fail(err, SB_NO_MEMORY, "no memory is left for the viewer; close other programs");
}

bool viewer_nests_too_deep(const char *text, size_t bytes)
{
    int depth = 0;
    bool quoted = false;
    for (size_t i = 0; i < bytes && depth <= VIEWER_NESTING; i++) {
        if (text[i] == '"')
            quoted = !quoted;
        else if (quoted)
            i += text[i] == '\\';
        else
            depth += (text[i] == '[' || text[i] == '{') - (text[i] == ']' || text[i] == '}');
    }
    return depth > VIEWER_NESTING;
}
