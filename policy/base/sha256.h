#pragma once

#include <sys/types.h>

#include <sha2.h>

#define SHA256_HEX_SIZE SHA256_DIGEST_STRING_LENGTH

static inline void sha256_hex(const void *data, size_t length, char hex[SHA256_HEX_SIZE])
{
    SHA256Data(data, length, hex);
}
