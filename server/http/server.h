/* The web server. It serves no file from disk, and every request and socket passes its guards first. */
#pragma once
#include "viewer/viewer.h"

enum { SB_SERVER_BODY_BYTES = 64 << 10 };

typedef struct sb_server sb_server;

/* A request that has passed the guards. */
typedef struct {
    const char *method, *path; /* the path is decoded, and without the token */
    const char *query, *body;  /* as sent; empty if absent */
    size_t body_bytes;
    const sb_server *server;
    void *connection;
} sb_request;

/* The first route whose path matches answers, with one of the sb_reply calls. Many threads may do so at once. */
typedef struct {
    const char *path; /* a final * matches any rest */
    void (*answer)(void *user, const sb_request *request);
} sb_route;

typedef struct {
    const char *address;    /* an IPv4 address of this machine, or NULL for loopback */
    const char *port;       /* NULL for any free one */
    const sb_route *routes; /* ends with a row that has no path, and outlives the server */
    void *user;
} sb_server_plan;

sb_status sb_server_start(const sb_server_plan *plan, sb_server **server, sb_error *err);
/* The address of "/", with the token. */
const char *sb_server_url(const sb_server *server);
/* Opens "/" in the user's browser, where there is a desktop. */
void sb_server_open_browser(sb_server *server);
/* Joins sockets at /socket to this viewer from now on, or refuses them for NULL. The earlier viewer may then be closed,
 * which makes its pages load again. */
void sb_server_show(sb_server *server, sb_viewer *viewer);
void sb_server_stop(sb_server *server);

void sb_reply(const sb_request *request, int status, const char *type, const void *body, size_t bytes);
void sb_reply_text(const sb_request *request, int status, const char *text);
/* An empty page that runs one of the built-in modules. */
void sb_reply_page(const sb_request *request, const char *module);
