/* The seam between the pipeline and the methods. Each row NAME of SB_METHODS, in sideband/reconstruct.h, has an
 * sb_NAME_method in a folder here. */
#pragma once
#include "methods/direct/solution.h"

enum { SB_MOST_JOB_WARNINGS = 8 };

typedef struct {
    const char *code; /* a literal */
    char message[512];
} sb_job_warning;

/* One reconstruction. The pipeline measures the detector, runs the method and iCoM, and then judges and records it. */
typedef struct sb_job {
    sb_scan *scan;
    const sb_options *options;
    sb_detector measured;
    sb_optics optics;          /* what is known; a method leaves here what it found */
    sb_direct_solution direct; /* from sb_direct_solve(), which every method starts with */

    /* What a method adds to the result. One image is called "phase". */
    sb_image_list *images;
    json_t *record;  /* an object that becomes the record's section of the method's name, unless it stays empty */
    json_t *times_s; /* see sb_job_lap() */
    double clock_s;
    sb_job_warning warnings[SB_MOST_JOB_WARNINGS]; /* see sb_job_warn() */
    size_t warning_count;
    bool trust_withheld; /* the result is then not trusted, whatever the fit says; add a warning that says why */
    /* The direct fit was only its start, so that fit's warnings, error bars and resolution are not the result's. */
    bool judged_by_method;
} sb_job;

typedef struct {
    /* What it needs: every detector pixel and not only the disk's, and so much host memory for a region of this size.
     */
    bool whole_detector;
    double (*work_bytes)(const sb_options *options, const sb_optics *optics, const int size[2]);
    sb_status (*run)(sb_job *job, sb_error *err);
    const char *const *saved_images; /* those that are also saved as NAME.tif, ending with NULL */
    bool direct;                     /* sb_direct_image_make() makes its image, so a session can draw it */
    bool filtered;                   /* its phase is band-pass filtered, and so not in true radians */
} sb_method_steps;

const sb_method_steps *sb_method_steps_of(sb_method method);
/* Runs in every job, after the chosen method. */
extern const sb_method_steps sb_icom_method;

/* Adds the time since the last lap to that of a stage. */
void sb_job_lap(sb_job *job, const char *stage);
/* Adds a warning to the result, unless the list is full. The message says what to do about it. */
void sb_job_warn(sb_job *job, const char *code, const char *format, ...) __attribute__((format(printf, 3, 4)));
