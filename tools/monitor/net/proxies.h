/* Behind a proxy every connection goes to one address, so the rules would see no hosts. The helper
 * puts a filtering proxy of its own before each of the user's. net.h's two functions set them up.
 */
#pragma once

#include "tools/netd/endpoint.h"

bool proxies_listen_at(const struct endpoint *endpoint);
