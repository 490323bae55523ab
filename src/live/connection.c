#include "live/connection.h"

#include <errno.h>
#include <netdb.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/socket.h>
#include <zmq.h>

#define MONITOR "inproc://monitor"

enum { MERLIN_PORT = 6342, MOST_HOST_BYTES = 253 };
/* Beyond these, messages wait in the detector's own buffer. A Merlin's bytes come as messages of 8 KiB. */
enum { HELD_MESSAGES = 4096 };
/* A detector that is switched off says no goodbye, so silence is probed: from when, how often and how many times. */
enum { PROBE_AFTER_S = 3, PROBE_EVERY_S = 1, PROBES = 5 };
/* ZeroMQ announces a new attempt at once, unless it has given the connection up. */
static const double GIVEN_UP_S = 0.5;

struct sb_connection {
    sb_address address;
    void *context, *socket, *monitor;
    zmq_msg_t part;
    bool connected;
    double lost_s; /* when, if ZeroMQ has done nothing about it since; or 0 */
    sb_stream_v1 v1;
    sb_merlin_stream merlin;
    const uint8_t *unread; /* of a Merlin's bytes in `part` */
    size_t unread_bytes;
};

static sb_status refuse_address(const char *text, sb_error *err)
{
    return sb_fail(err, SB_BAD_OPTION,
                   "%s is not a detector's address; give tcp://HOST:31001 for DECTRIS Stream V2, tcp://HOST:9999 for "
                   "Stream V1, or merlin://HOST",
                   text);
}

sb_status sb_address_parse(const char *text, sb_address *address, sb_error *err)
{
    const bool named_merlin = strncmp(text, "merlin://", strlen("merlin://")) == 0;
    if (!named_merlin && strncmp(text, "tcp://", strlen("tcp://")) != 0)
        return refuse_address(text, err);
    const char *start = strstr(text, "://") + strlen("://");
    const size_t length = strspn(start, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789.-_");
    int port = MERLIN_PORT;
    const bool has_port = start[length] == ':' && sb_parse_whole(start + length + 1, 1, 65535, &port, NULL) == SB_OK;
    if (!length || length > MOST_HOST_BYTES || !(has_port || (named_merlin && !start[length])))
        return refuse_address(text, err);

    char host[MOST_HOST_BYTES + 1];
    struct addrinfo *found = NULL;
    snprintf(host, sizeof host, "%.*s", (int)length, start);
    const int fault = getaddrinfo(host, NULL, &(struct addrinfo){.ai_family = AF_INET}, &found);
    if (fault)
        return sb_fail(err, SB_IO, "cannot find %s: %s; check the name, or give its IPv4 address", host,
                       gai_strerror(fault));
    freeaddrinfo(found);
    address->merlin = named_merlin || port == MERLIN_PORT;
    snprintf(address->endpoint, sizeof address->endpoint, "tcp://%s:%d", host, port);
    return SB_OK;
}

sb_status sb_zmq_failed(const char *verb, const char *endpoint, sb_error *err)
{
    return sb_fail(err, SB_IO, "cannot %s %s: %s; check the address, and that no other program has it", verb, endpoint,
                   zmq_strerror(zmq_errno()));
}

static bool configure(void *socket)
{
    static const int SETTINGS[][2] = {{ZMQ_LINGER, 0},
                                      {ZMQ_RCVHWM, HELD_MESSAGES},
                                      {ZMQ_TCP_KEEPALIVE, 1},
                                      {ZMQ_TCP_KEEPALIVE_IDLE, PROBE_AFTER_S},
                                      {ZMQ_TCP_KEEPALIVE_INTVL, PROBE_EVERY_S},
                                      {ZMQ_TCP_KEEPALIVE_CNT, PROBES}};
    for (size_t i = 0; i < SB_COUNT(SETTINGS); i++)
        if (zmq_setsockopt(socket, SETTINGS[i][0], &SETTINGS[i][1], sizeof(int)) != 0)
            return false;
    return zmq_setsockopt(socket, ZMQ_MAXMSGSIZE, &(int64_t){SB_MOST_MESSAGE_BYTES}, sizeof(int64_t)) == 0;
}

sb_status sb_connection_open(const sb_address *address, sb_connection **connection, sb_error *err)
{
    sb_connection *c = *connection = calloc(1, sizeof *c);
    if (!c)
        return sb_fail(err, SB_NO_MEMORY, "no memory is left for a connection; close other programs");
    c->address = *address;
    zmq_msg_init(&c->part);
    const int events = ZMQ_EVENT_CONNECTED | ZMQ_EVENT_DISCONNECTED | ZMQ_EVENT_CONNECT_RETRIED;
    const bool opened = (c->context = zmq_ctx_new()) &&
                        (c->socket = zmq_socket(c->context, address->merlin ? ZMQ_STREAM : ZMQ_PULL)) &&
                        configure(c->socket) && zmq_socket_monitor(c->socket, MONITOR, events) == 0 &&
                        (c->monitor = zmq_socket(c->context, ZMQ_PAIR)) &&
                        zmq_setsockopt(c->monitor, ZMQ_RCVHWM, &(int){0}, sizeof(int)) == 0 &&
                        zmq_connect(c->monitor, MONITOR) == 0 && zmq_connect(c->socket, address->endpoint) == 0;
    return opened ? SB_OK : sb_zmq_failed("connect to", address->endpoint, err);
}

void sb_connection_close(sb_connection *c)
{
    if (!c)
        return;
    zmq_msg_close(&c->part);
    if (c->socket) {
        zmq_socket_monitor(c->socket, NULL, 0);
        zmq_close(c->socket);
    }
    if (c->monitor)
        zmq_close(c->monitor);
    while (c->context && zmq_ctx_term(c->context) != 0 && zmq_errno() == EINTR)
        continue;
    sb_merlin_reset(&c->merlin);
    free(c);
}

/* Each piece of the stream follows a part that names the peer. An empty one marks a connection's start or end. */
static sb_status next_of_merlin(sb_connection *c, sb_message *message, sb_error *err)
{
    while (!c->unread_bytes) {
        if (zmq_msg_recv(&c->part, c->socket, ZMQ_DONTWAIT) < 0)
            return SB_INCOMPLETE;
        if (zmq_msg_more(&c->part))
            continue;
        c->unread = zmq_msg_data(&c->part);
        if (!(c->unread_bytes = zmq_msg_size(&c->part)))
            sb_merlin_reset(&c->merlin);
    }
    return sb_merlin_parse(&c->merlin, &c->unread, &c->unread_bytes, message, err);
}

sb_status sb_connection_next(sb_connection *c, sb_message *message, sb_error *err)
{
    *message = (sb_message){0};
    if (c->address.merlin)
        return next_of_merlin(c, message, err);
    if (zmq_msg_recv(&c->part, c->socket, ZMQ_DONTWAIT) < 0)
        return SB_INCOMPLETE;
    const uint8_t *bytes = zmq_msg_data(&c->part);
    const size_t count = zmq_msg_size(&c->part);
    const bool more = zmq_msg_more(&c->part);
    if (sb_stream_v1_claims(&c->v1, bytes, count, more))
        return sb_stream_v1_parse(&c->v1, bytes, count, more, message, err);
    return sb_stream_v2_parse(bytes, count, message, err);
}

void sb_connection_wait(sb_connection *c, int most_ms)
{
    zmq_poll(&(zmq_pollitem_t){.socket = c->socket, .events = ZMQ_POLLIN}, 1, most_ms);
}

/* An event is a part that begins with its number, and one with the address. */
sb_status sb_connection_check(sb_connection *c, bool *connected, sb_error *err)
{
    for (uint16_t event = 0; zmq_recv(c->monitor, &event, sizeof event, ZMQ_DONTWAIT) >= 0;) {
        c->connected = event == ZMQ_EVENT_CONNECTED;
        c->lost_s = event == ZMQ_EVENT_DISCONNECTED ? sb_now_s() : 0;
        zmq_recv(c->monitor, &event, sizeof event, 0);
    }
    *connected = c->connected;
    if (!c->lost_s || sb_now_s() < c->lost_s + GIVEN_UP_S)
        return SB_OK;
    c->lost_s = zmq_connect(c->socket, c->address.endpoint) == 0 ? 0 : sb_now_s();
    return sb_fail(err, SB_BAD_INPUT, "it is past the limit of %d MiB, or does not come from a ZeroMQ PUSH socket",
                   SB_MOST_MESSAGE_BYTES >> 20);
}
