/* A detector on which each of a pixel's four neighbours counts its electron too, with some chance. */
#pragma once
#include "simulate/shot_noise.h"

/* Room for one pattern each. */
typedef struct {
    float *means;
    uint16_t *levels;
    uint32_t *hits;
} sb_sharing_work;

/* The expected counts, from the expected electrons. */
void sb_share_means(const float *electrons, const int size[2], double chance, float *counts);
void sb_share_draw(const sb_noise_tables *tables, const float *electrons, const int size[2], double chance,
                   uint64_t *seed, const sb_sharing_work *work, uint32_t *counts);
