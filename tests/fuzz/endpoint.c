/* A URL allows one host and port, or nothing. */
#include "policy/load/endpoint.h"

#include <stdint.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/match/host.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    AUTO_FREE char *url = must_allocate(size + 1);
    memcpy(url, data, size);
    AUTO_FREE char *endpoint = endpoint_of(url);
    struct host_pattern pattern;
    if (endpoint && (host_pattern_parse(endpoint, &pattern) || pattern.port == 0 ||
                     pattern.kind == HOST_ANY || pattern.kind == HOST_SUBDOMAINS))
        abort();
    return 0;
}
