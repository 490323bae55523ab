/* The connection to a detector. It sends nothing but ZeroMQ's greeting, and connects again whenever it is lost. */
#pragma once
#include "live/message.h"

typedef struct {
    char endpoint[300]; /* as ZeroMQ takes it */
    bool merlin;
} sb_address;

/* From tcp://HOST:PORT or merlin://HOST. Fails if the host's name is unknown. */
sb_status sb_address_parse(const char *text, sb_address *address, sb_error *err);

typedef struct sb_connection sb_connection;

/* Close it whether or not this fails. One thread at a time may use it. */
sb_status sb_connection_open(const sb_address *address, sb_connection **connection, sb_error *err);
/* Gives the next message, which lasts until the next call. SB_INCOMPLETE means that none has come. SB_BAD_INPUT tells
 * of a malformed one. */
sb_status sb_connection_next(sb_connection *connection, sb_message *message, sb_error *err);
/* Returns once something has come, or after that time. */
void sb_connection_wait(sb_connection *connection, int most_ms);
/* Whether the detector is connected. Ask it often: it also looks after the connection. SB_BAD_INPUT tells that ZeroMQ
 * hung up on a message that it would not take. */
sb_status sb_connection_check(sb_connection *connection, bool *connected, sb_error *err);
void sb_connection_close(sb_connection *connection);

/* The error for a call of ZeroMQ's that has just failed. */
sb_status sb_zmq_failed(const char *verb, const char *endpoint, sb_error *err);
