/* A region that a session shows, and the spectra that it keeps for it. */
#pragma once
#include "recon/field.h"
#include "session/options.h"

typedef struct {
    sb_field field;
    sb_keeping keeping; /* never SB_KEEP_AUTO */
} sb_stage;

/* What fits in `room_bytes`: the best that `wanted` allows, or SB_KEEP_NONE. */
sb_keeping sb_stage_choose(const sb_stage *stage, sb_keeping wanted, size_t room_bytes);
size_t sb_stage_bytes(const sb_stage *stage, sb_keeping keeping);
/* Makes the spectra that the stage is to keep, unless they are there. */
sb_status sb_stage_fill(sb_stage *stage, sb_error *err);
/* A sentence for users. */
void sb_stage_describe(const sb_stage *stage, char *text, size_t size);
