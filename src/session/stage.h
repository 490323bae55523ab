/* A region that a session shows, and the spectra that it keeps for it. */
#pragma once
#include "recon/field.h"
#include "session/options.h"

typedef struct {
    sb_field exact;  /* keeps float32 spectra, or streams them */
    sb_field narrow; /* the same pixels; used only if it keeps spectra */
    /* SB_KEEP_AUTO stands for all that it may choose: float32 for exact images, and int8 for previews. */
    sb_keeping keeping;
} sb_stage;

/* Release the stage whether or not this fails. It keeps nothing yet. */
sb_status sb_stage_open(sb_counts *counts, sb_region region, const sb_optics *optics, sb_stage *stage, sb_error *err);
size_t sb_stage_bytes(const sb_stage *stage, sb_keeping keeping);
/* The next smaller choice that `wanted` allows. */
sb_keeping sb_keeping_after(sb_keeping keeping, sb_keeping wanted);
/* Chooses the most that `wanted` allows and that fits. */
void sb_stage_plan(sb_stage *stage, sb_keeping wanted, size_t room_bytes);
/* Makes the spectra that the stage is to keep, unless they are there. */
sb_status sb_stage_fill(sb_stage *stage, sb_error *err);
/* Frees them until the next fill. False if there were none. */
bool sb_stage_empty(sb_stage *stage);
sb_field *sb_stage_for_previews(sb_stage *stage);
/* A sentence for users. */
void sb_stage_describe(const sb_stage *stage, char *text, size_t size);
void sb_stage_release(sb_stage *stage);
