/* The CPU as a device. */
#pragma once
#include "device/device.h"

/* The baseline is SSE2 on x86-64 and NEON on arm64. The AVX-512 level needs Ice Lake, Zen 4 or later. */
typedef enum { SB_CPU_BASELINE, SB_CPU_AVX2, SB_CPU_AVX512 } sb_cpu_level;

sb_cpu_level sb_cpu_best_level(void);
/* Uses the best level that the processor has, up to `highest`. Close it with its memory->close(). */
sb_status sb_cpu_open(sb_host *host, sb_cpu_level highest, sb_device **device, sb_error *err);
/* One like it, with its own scratch memory and tables, so that a task can run whole steps beside other tasks. */
sb_status sb_cpu_open_another(const sb_device *like, sb_device **device, sb_error *err);
/* Memory for one step's temporaries, aligned to 64 bytes and with any contents. It is kept between steps, because
 * fresh pages are slow, and lasts until the next request. NULL if there is no room. */
void *sb_cpu_scratch(sb_device *device, size_t bytes, sb_error *err);
void sb_cpu_free_scratch(sb_device *device);
/* Where the FFT's tables for this length are kept: NULL at first, then one sb_alloc() block. Those of the last few
 * lengths stay. */
void **sb_cpu_fft_tables(sb_device *device, int length);
/* Reads a buffer once, for benchmarks. */
sb_status sb_cpu_stream(sb_device *device, const sb_buffer *buffer, sb_error *err);
