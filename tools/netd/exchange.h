/* One plain HTTP exchange, after its head has been sent. */
#pragma once

#include "tools/netd/http.h"
#include "tools/netd/stream.h"

/* Streams the request's body one way and the response the other. Nothing after the body is passed
 * on: it would be a request that nobody checked. */
void exchange_run(struct stream *client, struct stream *server, const struct http_request *request);

/* Copies all that `server` says, to its end. */
void exchange_pass_response(struct stream *server, const struct stream *client);
