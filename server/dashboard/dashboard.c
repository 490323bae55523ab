#include "dashboard.h"

#include <fcntl.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "requests.h"

/* The scan that is open in the viewer, with a context of its own. */
typedef struct {
    sb_context *context;
    sb_scan *scan;
    sb_viewer *viewer;
} viewing;

struct sb_dashboard {
    sb_queue *queue;
    sb_live *live; /* or NULL */
    sb_server *server;
    pthread_mutex_t lock; /* of `shown` */
    viewing shown;
};

static bool allows(const sb_request *request, const char *method)
{
    if (strcmp(request->method, method) == 0 || (strcmp(method, "GET") == 0 && strcmp(request->method, "HEAD") == 0))
        return true;
    char text[64];
    snprintf(text, sizeof text, "This address takes only %s.", method);
    sb_reply_text(request, 405, text);
    return false;
}

/* Answers with what a call has made, which it frees, or with why the call failed. */
static void reply_made(const sb_request *request, sb_status status, const char *type, sb_bytes *made,
                       const sb_error *err)
{
    if (status == SB_OK)
        sb_reply(request, 200, type, made->data, made->size);
    else
        sb_reply_text(request, status == SB_BAD_OPTION ? 404 : status == SB_INCOMPLETE ? 409 : 500, err->message);
    sb_bytes_free(made);
}

static void reply_state(const sb_dashboard *dashboard, const sb_request *request, uint64_t since)
{
    sb_bytes text;
    sb_error err;
    reply_made(request, sb_queue_json(dashboard->queue, since, &text, &err), "application/json", &text, &err);
}

static void answer_scans(void *dashboard, const sb_request *request)
{
    if (allows(request, "GET"))
        reply_state(dashboard, request, dashboard_parse_since(request));
}

static void answer_settings(void *user, const sb_request *request)
{
    const sb_dashboard *dashboard = user;
    if (!allows(request, "POST"))
        return;
    dashboard_changes changes;
    sb_error err;
    if (dashboard_parse_changes(request, &changes, &err) == SB_OK &&
        sb_queue_change(dashboard->queue, changes.count, changes.names, changes.values, &err) == SB_OK)
        reply_state(dashboard, request, UINT64_MAX);
    else
        sb_reply_text(request, 400, err.message);
    json_decref(changes.body);
}

/* ---- The viewer ---- */

static void close_viewing(viewing *shown)
{
    sb_viewer_close(shown->viewer);
    sb_scan_close(shown->scan);
    sb_context_destroy(shown->context);
    *shown = (viewing){0};
}

typedef struct {
    sb_dashboard *dashboard;
    const sb_queue_item *item;
    sb_options *options;
    sb_status status;
    sb_error err;
} opening;

/* With the optics that its result has, whatever the settings are by now. */
static sb_status open_viewing(opening *o, viewing *next, sb_error *err)
{
    char path[sizeof o->item->folder + 32];
    snprintf(path, sizeof path, "%s/calibration.json", o->item->folder);
    SB_TRY(sb_queue_options(o->dashboard->queue, &o->options, err));
    SB_TRY(sb_context_create(o->options, &next->context, err));
    SB_TRY(sb_scan_open(next->context, o->item->path, o->options, &next->scan, err));
    sb_settings settings = sb_scan_settings(next->scan, o->options);
    SB_TRY(sb_calibration_load(path, &settings.optics, err));
    sb_options_set_settings(o->options, &settings, true);
    snprintf(path, sizeof path, "%s/viewer", o->item->folder);
    return sb_viewer_open(next->context, next->scan, o->options, strrchr(o->item->folder, '/') + 1, path, &next->viewer,
                          err);
}

static void *show(void *argument)
{
    opening *o = argument;
    sb_dashboard *dashboard = o->dashboard;
    viewing next = {0};
    pthread_mutex_lock(&dashboard->lock);
    if ((o->status = open_viewing(o, &next, &o->err)) == SB_OK) {
        const viewing earlier = dashboard->shown;
        sb_server_show(dashboard->server, next.viewer);
        dashboard->shown = next;
        next = earlier;
    }
    close_viewing(&next);
    pthread_mutex_unlock(&dashboard->lock);
    sb_options_destroy(o->options);
    return NULL;
}

/* On a thread of its own, since the stacks of the server's are too small to open a scan on. */
static void reply_view(sb_dashboard *dashboard, const sb_request *request, const sb_queue_item *item)
{
    opening o = {dashboard, item, .status = SB_NO_MEMORY, .err = {"No thread is left; close other programs."}};
    pthread_t thread;
    if (pthread_create(&thread, NULL, show, &o) == 0)
        pthread_join(thread, NULL);
    sb_reply_text(request, o.status == SB_OK ? 200 : 409, o.status == SB_OK ? "/view" : o.err.message);
}

/* ---- A scan's files ---- */

static void reply_file(const sb_request *request, const sb_queue_item *item, const char *name)
{
    char path[sizeof item->folder + 32];
    struct stat about;
    const char *type = dashboard_file_type(name);
    snprintf(path, sizeof path, "%s/%.30s", item->folder, name);
    const int file = type ? open(path, O_RDONLY | O_NOFOLLOW | O_CLOEXEC) : -1;
    void *bytes = file >= 0 && fstat(file, &about) == 0
                      ? mmap(NULL, (size_t)about.st_size, PROT_READ, MAP_PRIVATE, file, 0)
                      : MAP_FAILED;
    if (file >= 0)
        close(file);
    if (bytes == MAP_FAILED) {
        sb_reply_text(request, 404, "The result has no such file.");
        return;
    }
    sb_reply(request, 200, type, bytes, (size_t)about.st_size);
    munmap(bytes, (size_t)about.st_size);
}

static void answer_scan(void *user, const sb_request *request)
{
    sb_dashboard *dashboard = user;
    size_t id = 0;
    const char *name = dashboard_parse_scan(request, &id);
    sb_queue_item item;
    if (!name || !sb_queue_item_at(dashboard->queue, id, &item)) {
        sb_reply_text(request, 404, "There is no such scan; /api/scans lists them.");
        return;
    }
    if (!allows(request, strcmp(name, "view") == 0 ? "POST" : "GET"))
        return;
    if (item.state != SB_QUEUE_DONE)
        sb_reply_text(request, 409, "This scan has no result yet; /api/scans says why.");
    else if (strcmp(name, "view") == 0)
        reply_view(dashboard, request, &item);
    else
        reply_file(request, &item, name);
}

/* ---- A detector's stream ---- */

static bool allows_live(const sb_dashboard *dashboard, const sb_request *request)
{
    if (!dashboard->live)
        sb_reply_text(request, 404, "This sideband watches a folder; only `sideband live` listens to a detector.");
    return dashboard->live && allows(request, "GET");
}

static void answer_live(void *user, const sb_request *request)
{
    const sb_dashboard *dashboard = user;
    sb_bytes text = {0};
    sb_error err;
    if (allows_live(dashboard, request))
        reply_made(request, sb_live_json(dashboard->live, &text, &err), "application/json", &text, &err);
}

static void answer_live_picture(void *user, const sb_request *request)
{
    const sb_dashboard *dashboard = user;
    sb_bytes png = {0};
    sb_error err;
    if (allows_live(dashboard, request))
        reply_made(request, sb_live_picture(dashboard->live, request->path + strlen(DASHBOARD_LIVE), &png, &err),
                   "image/png", &png, &err);
}

static void answer_page(void *user, const sb_request *request)
{
    const sb_dashboard *dashboard = user;
    const char *board = dashboard->live ? "dashboard-live.js" : "dashboard-watch.js";
    sb_reply_page(request, strcmp(request->path, "/") == 0 ? board : "standalone.js");
}

sb_status sb_dashboard_start(sb_queue *queue, sb_live *live, const char *address, const char *port,
                             sb_dashboard **started, sb_error *err)
{
    static const sb_route ROUTES[] = {{"/", answer_page},
                                      {"/view", answer_page},
                                      {"/api/scans", answer_scans},
                                      {DASHBOARD_SCAN "*", answer_scan},
                                      {"/api/settings", answer_settings},
                                      {"/api/live", answer_live},
                                      {DASHBOARD_LIVE "*", answer_live_picture},
                                      {NULL, NULL}};
    sb_dashboard *dashboard = *started = calloc(1, sizeof *dashboard);
    if (!dashboard)
        return viewer_no_memory(err);
    dashboard->queue = queue;
    dashboard->live = live;
    pthread_mutex_init(&dashboard->lock, NULL);
    const sb_status status =
        sb_server_start(&(sb_server_plan){address, port, ROUTES, dashboard}, &dashboard->server, err);
    if (status != SB_OK) {
        sb_dashboard_stop(dashboard);
        *started = NULL;
    }
    return status;
}

sb_server *sb_dashboard_server(const sb_dashboard *dashboard)
{
    return dashboard->server;
}

void sb_dashboard_stop(sb_dashboard *dashboard)
{
    if (!dashboard)
        return;
    sb_server_stop(dashboard->server);
    close_viewing(&dashboard->shown);
    pthread_mutex_destroy(&dashboard->lock);
    free(dashboard);
}
