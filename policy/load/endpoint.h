/* Allows the server that a URL names. */
#pragma once

#include "policy/load/loader.h"

/* The host:port of an http or https URL, to be freed; or NULL. */
char *endpoint_of(const char *url);

/* Adds a rule for that host and port. For any other text it adds a notice
 * that names `source`, never the URL, which may hold a password. */
int loader_add_endpoint(struct loader *loader, const char *url, const char *source);
