/* Answers, all with headers that keep a page to its own code and its own server. */
#include <stdio.h>
#include <string.h>

#include "parts.h"

void server_reply(const sb_request *request, int status, const char *type, const char *headers, const void *body,
                  size_t bytes)
{
    mg_printf(request->connection,
              "HTTP/1.1 %d %s\r\nContent-Type: %s\r\nContent-Length: %zu\r\n%s"
              "Content-Security-Policy: default-src 'none'; script-src 'self'; connect-src 'self'; "
              "img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'\r\n"
              "X-Content-Type-Options: nosniff\r\nReferrer-Policy: no-referrer\r\nCache-Control: no-store\r\n"
              "Connection: close\r\n\r\n",
              status, mg_get_response_code_text(request->connection, status), type, bytes, headers);
    if (strcmp(request->method, "HEAD") != 0)
        mg_write(request->connection, body, bytes);
}

void sb_reply(const sb_request *request, int status, const char *type, const void *body, size_t bytes)
{
    server_reply(request, status, type, "", body, bytes);
}

void sb_reply_text(const sb_request *request, int status, const char *text)
{
    sb_reply(request, status, "text/plain; charset=utf-8", text, strlen(text));
}

void sb_reply_page(const sb_request *request, const char *module)
{
    char page[512];
    snprintf(page, sizeof page,
             "<!doctype html>\n<html lang=\"en\">\n<meta charset=\"utf-8\">\n"
             "<meta name=\"viewport\" content=\"width=device-width\">\n<title>sideband</title>\n"
             "<link rel=\"icon\" href=\"data:,\">\n<script type=\"module\" src=\"/%s/web/%s\"></script>\n"
             "<body><noscript>This page needs JavaScript.</noscript></body>\n</html>\n",
             request->server->token, module);
    sb_reply(request, 200, "text/html; charset=utf-8", page, strlen(page));
}
