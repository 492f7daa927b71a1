/* SHA-256 (FIPS 180-4). A cryptographic library would take longer to load than a whole start-up. */
#pragma once

#include <stddef.h>

#define SHA256_HEX_SIZE 65

void sha256_hex(const void *data, size_t length, char hex[SHA256_HEX_SIZE]);
