/* Starting, stopping and routing. */
#include <arpa/inet.h>
#include <fcntl.h>
#include <spawn.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "parts.h"

extern char **environ;

static bool matches(const char *pattern, const char *path)
{
    const size_t fixed = strcspn(pattern, "*");
    return pattern[fixed] ? strncmp(pattern, path, fixed) == 0 : strcmp(pattern, path) == 0;
}

static void route(const sb_server *server, const sb_request *request)
{
    for (const sb_web_module *module = sb_web_modules; module->name; module++)
        if (matches("/web/*", request->path) && strcmp(request->path + strlen("/web/"), module->name) == 0) {
            sb_reply(request, 200, "text/javascript; charset=utf-8", module->text, strlen(module->text));
            return;
        }
    for (const sb_route *row = server->routes; row->path; row++)
        if (matches(row->path, request->path)) {
            row->answer(server->user, request);
            return;
        }
    sb_reply_text(request, 404, "There is nothing at this address.");
}

static void read_and_route(const sb_server *server, sb_request *request)
{
    const long long declared = mg_get_request_info(request->connection)->content_length;
    char *body = declared <= SB_SERVER_BODY_BYTES ? calloc(SB_SERVER_BODY_BYTES + 2, 1) : NULL;
    const int bytes = body ? mg_read(request->connection, body, SB_SERVER_BODY_BYTES + 1) : -1;
    if (bytes >= 0 && bytes <= SB_SERVER_BODY_BYTES) {
        request->body = body;
        request->body_bytes = (size_t)bytes;
        route(server, request);
    } else {
        sb_reply_text(request, 413, "A request's body may hold at most 64 KiB.");
    }
    free(body);
}

/* Answers everything itself, so that civetweb's own file and script handling never runs. Only a socket that has passed
 * the guards goes on. */
static int begin_request(struct mg_connection *connection)
{
    const struct mg_request_info *info = mg_get_request_info(connection);
    sb_server *server = info->user_data;
    sb_request request = {
        .method = info->request_method,
        .path = info->local_uri ? info->local_uri : "",
        .query = info->query_string ? info->query_string : "",
        .body = "",
        .server = server,
        .connection = connection,
    };
    const bool admitted = server_admit(server, &request);
    if (admitted && strcmp(request.path, "/socket") == 0 && strcmp(request.method, "GET") == 0 &&
        mg_get_header(connection, "Sec-WebSocket-Key"))
        return 0;
    if (admitted)
        read_and_route(server, &request);
    mg_disable_connection_keep_alive(connection);
    return 1;
}

static sb_status choose_endpoint(const sb_server_plan *plan, sb_server *server, char endpoint[32], sb_error *err)
{
    const char *address = plan->address ? plan->address : "127.0.0.1", *port = plan->port ? plan->port : "0";
    struct in_addr parsed;
    if (inet_pton(AF_INET, address, &parsed) != 1 || parsed.s_addr == INADDR_ANY)
        return sb_fail(err, SB_BAD_OPTION, "--listen %s: give one IPv4 address of this machine", address);
    char *end = NULL;
    const long number = strtol(port, &end, 10);
    if (end == port || *end || number < 0 || number > 65535)
        return sb_fail(err, SB_BAD_OPTION, "--port %s: give a whole number up to 65535, or 0 for any", port);
    inet_ntop(AF_INET, &parsed, server->address, sizeof server->address);
    snprintf(endpoint, 32, "%s:%ld", server->address, number);
    return SB_OK;
}

static int stay_silent(const struct mg_connection *connection, const char *message)
{
    return 1;
}

static sb_status listen_on(const sb_server_plan *plan, sb_server *server, sb_error *err)
{
    char endpoint[32];
    SB_TRY(choose_endpoint(plan, server, endpoint, err));
    SB_TRY(server_make_token(server->token, err));
    SB_TRY(server_make_token(server->ticket, err));
    /* Each socket keeps a thread. Pings find the pages whose tunnel has died, within a minute. */
    const char *options[][2] = {
        {"listening_ports", endpoint},         {"num_threads", "40"},
        {"request_timeout_ms", "10000"},       {"tcp_nodelay", "1"},
        {"enable_websocket_ping_pong", "yes"}, {NULL, NULL},
    };
    const struct mg_callbacks callbacks = {.begin_request = begin_request, .log_message = stay_silent};
    server->civetweb = mg_start(&callbacks, server, (const char **)options);
    struct mg_server_port bound;
    if (!server->civetweb || mg_get_server_ports(server->civetweb, 1, &bound) != 1)
        return sb_fail(err, SB_IO, "cannot listen on %s; choose another --port, or none for a free one", endpoint);
    server_accept_sockets(server);
    snprintf(server->origin, sizeof server->origin, "http://%s:%hu", server->address, (unsigned short)bound.port);
    snprintf(server->url, sizeof server->url, "%s/?token=%s", server->origin, server->token);
    return SB_OK;
}

sb_status sb_server_start(const sb_server_plan *plan, sb_server **started, sb_error *err)
{
    sb_server *server = *started = calloc(1, sizeof *server);
    if (!server)
        return viewer_no_memory(err);
    server->routes = plan->routes;
    server->user = plan->user;
    pthread_mutex_init(&server->lock, NULL);
    mg_init_library(MG_FEATURES_WEBSOCKET);
    const sb_status status = listen_on(plan, server, err);
    if (status != SB_OK) {
        sb_server_stop(server);
        *started = NULL;
    }
    return status;
}

const char *sb_server_url(const sb_server *server)
{
    return server->url;
}

/* Other users can read a command line, so the browser gets a ticket that works once, and not the token. */
void sb_server_open_browser(sb_server *server)
{
#ifdef __APPLE__
    char opener[] = "open";
#else
    char opener[] = "xdg-open";
    if (!getenv("DISPLAY") && !getenv("WAYLAND_DISPLAY"))
        return;
#endif
    char url[sizeof server->url];
    snprintf(url, sizeof url, "%s/?ticket=%s", server->origin, server->ticket);
    posix_spawn_file_actions_t files;
    posix_spawnattr_t attributes;
    posix_spawn_file_actions_init(&files);
    for (int descriptor = 0; descriptor < 3; descriptor++)
        posix_spawn_file_actions_addopen(&files, descriptor, "/dev/null", O_RDWR, 0);
    posix_spawnattr_init(&attributes);
    posix_spawnattr_setflags(&attributes, POSIX_SPAWN_SETPGROUP); /* Ctrl-C must not close the user's browser */
    pid_t child = 0;
    server->ticket_valid = true;
    if (posix_spawnp(&child, opener, &files, &attributes, (char *[]){opener, url, NULL}, environ) != 0)
        server->ticket_valid = false;
    posix_spawnattr_destroy(&attributes);
    posix_spawn_file_actions_destroy(&files);
}

void sb_server_show(sb_server *server, sb_viewer *viewer)
{
    pthread_mutex_lock(&server->lock);
    server->viewer = viewer;
    pthread_mutex_unlock(&server->lock);
}

void sb_server_stop(sb_server *server)
{
    if (!server)
        return;
    if (server->civetweb)
        mg_stop(server->civetweb);
    mg_exit_library();
    pthread_mutex_destroy(&server->lock);
    free(server);
}
