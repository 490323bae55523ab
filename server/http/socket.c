/* Joins a WebSocket to a page of the viewer. Each socket has its own sending thread, so a slow one delays no other. */
#include <stdlib.h>
#include <string.h>

#include "parts.h"

typedef struct {
    struct mg_connection *connection;
    sb_server *server;
    const sb_viewer *viewer;
    sb_viewer_page *page;
    pthread_t sender;
    size_t bytes;
    char message[SB_VIEWER_MESSAGE_BYTES + 1]; /* one more, for the viewer to see that it is too long */
} page_socket;

/* Close codes for the page: another scan is shown now, or this socket cannot be served. */
enum { CLOSE_REPLACED = 4000, CLOSE_REFUSED = 4001, CLOSE_GOING = 1001 };

static void say_goodbye(struct mg_connection *connection, int code)
{
    const unsigned char bytes[2] = {(unsigned char)(code >> 8), (unsigned char)code};
    mg_websocket_write(connection, MG_WEBSOCKET_OPCODE_CONNECTION_CLOSE, (const char *)bytes, sizeof bytes);
}

static void *send_frames(void *user)
{
    page_socket *socket = user;
    const char *frames = NULL;
    size_t bytes = 0;
    while ((frames = sb_viewer_next(socket->page, &bytes)))
        if (mg_websocket_write(socket->connection, MG_WEBSOCKET_OPCODE_BINARY, frames, bytes) != (int)bytes) {
            /* Half a message spoils the stream. This ends it, and the page connects afresh when it wakes. */
            mg_disable_connection_keep_alive(socket->connection);
            return NULL;
        }
    pthread_mutex_lock(&socket->server->lock);
    const bool replaced = socket->server->viewer != socket->viewer;
    pthread_mutex_unlock(&socket->server->lock);
    say_goodbye(socket->connection, replaced ? CLOSE_REPLACED : CLOSE_GOING);
    return NULL;
}

static void on_ready(struct mg_connection *connection, void *user)
{
    sb_server *server = user;
    page_socket *socket = calloc(1, sizeof *socket);
    if (socket) {
        socket->connection = connection;
        socket->server = server;
        pthread_mutex_lock(&server->lock);
        socket->viewer = server->viewer;
        socket->page = server->viewer ? sb_viewer_join(server->viewer) : NULL;
        pthread_mutex_unlock(&server->lock);
    }
    if (socket && socket->page && pthread_create(&socket->sender, NULL, send_frames, socket) == 0) {
        mg_set_user_connection_data(connection, socket);
        return;
    }
    sb_viewer_leave(socket ? socket->page : NULL);
    free(socket);
    mg_set_user_connection_data(connection, NULL);
    say_goodbye(connection, CLOSE_REFUSED);
}

/* Browsers may split a message, and civetweb hands over each piece. */
static int on_data(struct mg_connection *connection, int bits, char *data, size_t bytes, void *user)
{
    page_socket *socket = mg_get_user_connection_data(connection);
    if (!socket || (bits & 0xF) > MG_WEBSOCKET_OPCODE_BINARY)
        return 0;
    const size_t room = sizeof socket->message - socket->bytes, kept = bytes < room ? bytes : room;
    memcpy(socket->message + socket->bytes, data, kept);
    socket->bytes += kept;
    if (bits & 0x80) {
        sb_viewer_receive(socket->page, socket->message, socket->bytes);
        socket->bytes = 0;
    }
    return 1;
}

static void on_close(const struct mg_connection *connection, void *user)
{
    page_socket *socket = mg_get_user_connection_data(connection);
    if (!socket)
        return;
    sb_viewer_hang_up(socket->page);
    pthread_join(socket->sender, NULL);
    sb_viewer_leave(socket->page);
    free(socket);
    mg_set_user_connection_data(connection, NULL);
}

void server_accept_sockets(sb_server *server)
{
    mg_set_websocket_handler(server->civetweb, "**/socket$", NULL, on_ready, on_data, on_close, server);
}
