/* The hashes that an image's writer and its readers share. They ignore ASCII case. */
#pragma once

#include <stdint.h>

#include "policy/match/glob.h"

#define HASH_START 2166136261u

static inline uint32_t hash_more(uint32_t hash, struct span bytes)
{
    for (size_t i = 0; i < bytes.length; i++)
        hash = (hash ^ ((unsigned char)bytes.start[i] | 0x20u)) * 16777619u;
    return hash;
}

/* One name's bits in a Bloom filter of names. */
static inline uint64_t name_bits(struct span name)
{
    const uint32_t hash = hash_more(HASH_START, name);
    const uint32_t mixed = (hash ^ hash >> 15) * 0x2c1b3c6du; /* Names that end alike differ too. */
    return 1ull << (mixed >> 26) | 1ull << (mixed >> 20 & 63) | 1ull << (mixed >> 14 & 63);
}
