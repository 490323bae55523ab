/* The dashboard of a queue, and its HTTP API, which docs/internals/protocols.md describes. */
#pragma once
#include "http/server.h"

typedef struct sb_dashboard sb_dashboard;

/* The queue must outlive the dashboard. `live` is NULL, or what feeds the queue. `address` and `port` are as in
 * sb_server_plan. */
sb_status sb_dashboard_start(sb_queue *queue, sb_live *live, const char *address, const char *port,
                             sb_dashboard **dashboard, sb_error *err);
sb_server *sb_dashboard_server(const sb_dashboard *dashboard);
void sb_dashboard_stop(sb_dashboard *dashboard);
