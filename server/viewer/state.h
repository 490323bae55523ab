/* What the viewer's files share. Nothing is queued anywhere: an input or a frame replaces the last of its kind. */
#pragma once
#include <jansson.h>
#include <pthread.h>

#include "support.h"
#include "viewer.h"

enum { MOST_BOXES = 12 };

/* A page hears of changes in this order. Pages write the settings; the last four mean nothing to the viewer, which
 * keeps them for the next page. */
typedef enum {
    SETTING_TAB,
    SETTING_DETECTOR,
    SETTING_POSITIONS,
    SETTING_LINE,
    SETTING_FOCUS,
    SETTING_PREVIEWS,
    SETTING_SIGNAL,
    SETTING_PICK,
    SETTING_BESIDE,
    SETTING_DEPTH,
    SETTING_DISPLAY,
    SETTING_HISTORY,
    SETTING_PINS,
    SETTING_BOXES,
    SETTINGS,
    CHANNEL_SCAN = SETTINGS,
    CHANNEL_DISK,
    CHANNEL_SESSION,
    CHANNEL_FIT,
    CHANNEL_REGIONS,
    CHANNEL_MULTISLICE,
    CHANNEL_PATTERN,
    CHANNEL_IMAGE,
    CHANNEL_PHASE,
    CHANNEL_FFT,
    CHANNEL_TRANSFORM,
    CHANNEL_DARK,
    CHANNEL_SLICE,
    CHANNEL_SPOT,
    CHANNEL_PROBE,
    CHANNEL_PLATE,
    CHANNEL_PROFILE,
    CHANNEL_SCORES,
    CHANNEL_PROBLEM,
    CHANNEL_NOTICE,
    CHANNEL_STATUS,
    CHANNELS
} viewer_channel;

extern const char *const viewer_channel_names[CHANNELS];

/* The worker takes the first job that is wanted. */
typedef enum {
    JOB_LOAD,
    JOB_TASK,
    JOB_IMAGE,
    JOB_PATTERN,
    JOB_DARK,
    JOB_SLICE,
    JOB_SESSION,
    JOB_PREVIEW,
    JOB_SPOT,
    JOB_EXACT,
    JOB_LOSS,
    JOBS
} viewer_job;

typedef enum {
    TASK_NONE,
    TASK_FIT,
    TASK_FIT_BOXES,
    TASK_MULTISLICE,
    TASK_SAVE_MULTISLICE,
    TASK_SAVE_RESULT,
    TASK_SAVE_CALIBRATION
} viewer_task;

typedef struct {
    char *bytes; /* as sent */
    size_t size;
    unsigned version; /* 0 before the first */
    sb_image picture; /* for a picture: points into the bytes */
    bool preview;
} viewer_frame;

/* What Explore makes of the counts on its detector. */
typedef enum { SIGNAL_SUM, SIGNAL_COM, SIGNAL_DIVERGENCE, SIGNAL_ICOM } viewer_signal;

extern const char *const viewer_signal_names[]; /* ending with NULL */

/* Where the FFT was clicked. */
typedef struct {
    bool any;
    double per_A[2], within_per_A;
} viewer_pick;

/* The settings and the task, parsed. */
typedef struct {
    bool focus_shown, moving, whole_previews;
    sb_shape detector, positions;
    bool all_positions, transform_shown, dark_shown;
    viewer_signal signal;
    viewer_pick pick;
    viewer_channel line_on; /* CHANNELS for no line */
    double line[2][2];
    sb_settings focus;
    int slice; /* -1 for their sum */
    viewer_task task;
    sb_region boxes[MOST_BOXES];
    int box_count;
} viewer_inputs;

/* Only the worker's thread touches this. */
typedef struct {
    viewer_job job;
    viewer_inputs inputs; /* as they were when the job began, */
    json_t *setting;      /* and the setting that it is for */
    double quiet_until_s;
    bool status_shown;
    viewer_job problem; /* JOBS for none */

    uint8_t *mask;
    void *sums; /* eight bytes each */
    float *values;

    sb_session *session;
    sb_optics session_asked;
    sb_region crop;
    bool ready; /* the session suits the focus */
    int coarseness, paced_frames;
    double paced_s;
    json_t *exact_of;             /* the focus whose exact image is shown, or NULL */
    double exact_s, exact_growth; /* its time, and its pixels for each scan position */
    bool loss_due;
    viewer_pick pick;     /* that which was last followed in this session and crop, */
    double spot_per_A[2]; /* and the spot that it led to */

    sb_result *fit;
    sb_optics fit_start;
    json_t *fit_focus;
    sb_optics trusted; /* the whole scan's last trusted fit */

    sb_image stack; /* the slices after the last pass of multislice, in memory of their own */
    int pass;
    double unexplained;
    sb_result *multislice; /* once the run that made them has ended */
} viewer_worker;

struct sb_viewer_page {
    sb_viewer *viewer;
    unsigned seen[CHANNELS];
    viewer_frame refusal, file; /* for this page alone; freed once sent */
    json_int_t heard, told;     /* the number of its last message, and of the last that it knows was heard */
    int in_flight;
    double allowance, allowance_at_s;
    bool hung_up;
    char *out;
    size_t out_room;
};

struct sb_viewer {
    sb_context *context;
    sb_scan *scan;
    sb_scan_info info;
    sb_options *options;
    sb_settings start;
    char *folder;
    pthread_t thread;
    viewer_worker worker;

    pthread_mutex_t lock; /* for all that follows */
    pthread_cond_t work, news;
    viewer_inputs inputs;
    json_t *settings[SETTINGS];
    viewer_frame frames[CHANNELS];
    unsigned wanted; /* a bit for each job */
    int holds;
    bool running, cancelled, stopping, closed;
    sb_viewer_page *pages[SB_VIEWER_PAGES];
};

/* ---- frames.c. Each header is taken over, and may be NULL if making it failed. ---- */

/* A JSON header and a payload in the form that is sent. Empty if memory ran out. */
viewer_frame viewer_pack(const char *name, json_t *header, const void *payload, size_t payload_bytes);
/* Replaces a channel's frame. The caller holds the lock. */
void viewer_put(sb_viewer *viewer, viewer_channel channel, viewer_frame frame);
/* The same from a header, without the lock. Pages are woken when the job ends or reports progress. */
void viewer_publish(sb_viewer *viewer, viewer_channel channel, json_t *header);
json_t *viewer_notice(bool error, const char *message);

/* ---- pictures.c ---- */

/* Adds the size, `preview`, quantiles and histograms to the header. Those of a stack are its first slice's. */
void viewer_publish_picture(sb_viewer *viewer, viewer_channel channel, const sb_image *image, bool preview,
                            json_t *header);
/* The amplitudes of an image's Fourier transform, so that the page's own log and linear scales both apply. It adds
 * their step to the header, in the inverse of the image's unit. */
sb_status viewer_publish_fft(sb_viewer *viewer, viewer_channel channel, const sb_image *image, int most_side,
                             bool preview, json_t *header, sb_error *err);
/* Samples the picture under the line. The caller holds the lock. */
void viewer_put_profile(sb_viewer *viewer);

/* ---- settings.c ---- */

/* Checks and keeps a setting, and asks for the jobs that it affects. The caller holds the lock. */
sb_status viewer_set(sb_viewer *viewer, viewer_channel setting, json_t *value, sb_error *err);
sb_status viewer_set_focus(sb_viewer *viewer, const sb_settings *focus, sb_error *err);
/* Asks for the focus to be drawn, if it is shown. The caller holds the lock. */
void viewer_want_focus(sb_viewer *viewer);
sb_status viewer_parse_region(const sb_viewer *viewer, json_t *value, sb_region *region, sb_error *err);
json_t *viewer_region_json(const sb_region *region);
json_t *viewer_shape_json(const sb_shape *shape);
json_t *viewer_optics_json(const sb_optics *optics);
json_t *viewer_focus_json(const sb_settings *focus);
/* With zero for the unknown rotation, lens terms, tilt and depth, as the sliders show them. */
sb_optics viewer_shown_optics(const sb_optics *given);
/* The methods that a session can draw. */
json_t *viewer_methods_json(void);
/* Whether the voltage, semiangle and step are known. */
bool viewer_can_focus(const sb_optics *optics);

/* ---- The jobs: explore.c, focus.c, tasks.c and depth.c ---- */

sb_status viewer_load(sb_viewer *viewer, sb_error *err);
sb_status viewer_draw_image(sb_viewer *viewer, sb_error *err);
sb_status viewer_draw_pattern(sb_viewer *viewer, sb_error *err);
sb_status viewer_draw_dark(sb_viewer *viewer, sb_error *err);
sb_status viewer_draw_spot(sb_viewer *viewer, sb_error *err);
sb_status viewer_prepare_session(sb_viewer *viewer, sb_error *err);
sb_status viewer_draw_preview(sb_viewer *viewer, sb_error *err);
sb_status viewer_draw_exact(sb_viewer *viewer, sb_error *err);
sb_status viewer_score_loss(sb_viewer *viewer, sb_error *err);
void viewer_close_session(sb_viewer *viewer);
sb_status viewer_run_task(sb_viewer *viewer, sb_error *err);
sb_settings viewer_fit_start(const sb_viewer *viewer, const sb_region *region);
sb_status viewer_reconstruct(sb_viewer *viewer, const sb_settings *settings, bool fit, sb_result **result,
                             sb_error *err);
sb_status viewer_run_multislice(sb_viewer *viewer, sb_error *err);
sb_status viewer_draw_slice(sb_viewer *viewer, sb_error *err);

/* ---- worker.c and pages.c ---- */

void *viewer_work(void *viewer);
/* Whether no page can take another frame just now. The caller holds the lock. */
bool viewer_pages_are_behind(const sb_viewer *viewer);
/* Unlocks the viewer, and frees it if it is closed and has no pages. */
void viewer_unlock_or_free(sb_viewer *viewer);
