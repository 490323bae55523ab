/* What the server's files share. */
#pragma once
#include <civetweb.h>
#include <pthread.h>
#include <stdatomic.h>

#include "server.h"
#include "viewer/support.h"

enum { TOKEN_LETTERS = 32 };

struct sb_server {
    struct mg_context *civetweb;
    const sb_route *routes;
    void *user;
    char address[16], origin[32], url[96];
    char token[TOKEN_LETTERS + 1];
    char ticket[TOKEN_LETTERS + 1]; /* buys the token, once */
    atomic_bool ticket_valid;
    pthread_mutex_t lock; /* for the viewer */
    sb_viewer *viewer;
};

sb_status server_make_token(char token[TOKEN_LETTERS + 1], sb_error *err);
/* Takes the token off the request's path. Returns false after answering a request that may not go on. */
bool server_admit(sb_server *server, sb_request *request);
/* `headers` is empty, or lines that each end in CR LF. */
void server_reply(const sb_request *request, int status, const char *type, const char *headers, const void *body,
                  size_t bytes);
void server_accept_sockets(sb_server *server);
