/* Who may speak to the server: the holder of its token, under one of its own names, from one of its own pages. */
#include <stdio.h>
#include <string.h>
#include <strings.h>
#include <sys/random.h>

#include "parts.h"

sb_status server_make_token(char token[TOKEN_LETTERS + 1], sb_error *err)
{
    unsigned char random[TOKEN_LETTERS / 2];
    if (getentropy(random, sizeof random) != 0)
        return sb_fail(err, SB_IO, "the system gives no random numbers for a token; check its sandbox");
    for (size_t i = 0; i < sizeof random; i++)
        snprintf(token + 2 * i, 3, "%02x", random[i]);
    return SB_OK;
}

/* Takes the same time wherever the two differ. */
static bool is_secret(const char *secret, const char *text, size_t letters)
{
    unsigned difference = letters != TOKEN_LETTERS;
    for (size_t i = 0; i < letters && i < TOKEN_LETTERS; i++)
        difference |= (unsigned)(secret[i] ^ text[i]);
    return difference == 0;
}

static bool query_holds(const sb_request *request, const char *name, const char *secret)
{
    char value[2 * TOKEN_LETTERS];
    const int letters = mg_get_var(request->query, strlen(request->query), name, value, sizeof value);
    return letters > 0 && is_secret(secret, value, (size_t)letters);
}

/* Another name is a web site that has pointed its DNS here. The port is free, since a tunnel may change it. */
static bool is_own_host(const sb_server *server, const char *host)
{
    const char *const names[] = {server->address, "127.0.0.1", "localhost", "[::1]"};
    for (size_t i = 0; host && i < sizeof names / sizeof *names; i++) {
        if (strncasecmp(host, names[i], strlen(names[i])) != 0)
            continue;
        const char *rest = host + strlen(names[i]);
        if (!*rest || (*rest == ':' && !rest[1 + strspn(rest + 1, "0123456789")]))
            return true;
    }
    return false;
}

/* Modules carry the token in their path, where relative imports inherit it. A cookie would reach every other server
 * on this machine, whatever its port. */
static bool take_token(const sb_server *server, sb_request *request)
{
    const char *first = request->path + (*request->path == '/');
    if (is_secret(server->token, first, strcspn(first, "/")) && first[TOKEN_LETTERS] == '/') {
        request->path = first + TOKEN_LETTERS;
        return true;
    }
    const char *header = mg_get_header(request->connection, "Authorization");
    return query_holds(request, "token", server->token) || (header && strncasecmp(header, "Bearer ", 7) == 0 &&
                                                            is_secret(server->token, header + 7, strlen(header + 7)));
}

bool server_admit(sb_server *server, sb_request *request)
{
    const char *host = mg_get_header(request->connection, "Host");
    const char *origin = mg_get_header(request->connection, "Origin");
    if (!is_own_host(server, host)) {
        sb_reply_text(request, 403, "The Host header names another machine. Use the address that sideband printed.");
    } else if (origin && (strncmp(origin, "http://", 7) != 0 || strcasecmp(origin + 7, host) != 0)) {
        sb_reply_text(request, 403, "The Origin header names another site, and only sideband's own page is served.");
    } else if (take_token(server, request)) {
        return true;
    } else if (query_holds(request, "ticket", server->ticket) && atomic_exchange(&server->ticket_valid, false)) {
        char location[96];
        snprintf(location, sizeof location, "Location: /?token=%s\r\n", server->token);
        server_reply(request, 303, "text/plain", location, "", 0);
    } else {
        sb_reply_text(request, 403, "The token is missing or wrong. Use the whole address that sideband printed.");
    }
    return false;
}
