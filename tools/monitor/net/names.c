#include "tools/monitor/net/names.h"

#include <strings.h>
#include <uthash.h>

#include "policy/base/lock.h"

#define ADDRESS_LIMIT 16384
#define NAMES_PER_ADDRESS 256
#define ALIAS_LIMIT 256

struct known_name {
    struct known_name *older;
    bool used;
    char text[];
};

struct known_address {
    struct address address;
    struct known_name *latest;
    UT_hash_handle hh;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;
static struct known_address *addresses; /* least recently answered first */
static struct {
    char *alias, *name;
} aliases[ALIAS_LIMIT];
static size_t next_alias;

static struct known_address *find(const struct address *address)
{
    struct known_address *known;
    HASH_FIND(hh, addresses, address, sizeof(*address), known);
    return known;
}

static void forget_names(struct known_name **link)
{
    while (*link) {
        struct known_name *name = *link;
        *link = name->older;
        free(name);
    }
}

static void put_first(struct known_address *known, const char *text)
{
    struct known_name **link = &known->latest;
    for (size_t depth = 1; *link && strcmp((*link)->text, text) != 0; depth++) {
        link = &(*link)->older;
        if (depth == NAMES_PER_ADDRESS)
            forget_names(link);
    }
    struct known_name *name = *link;
    if (name) {
        *link = name->older;
    } else {
        name = must_allocate(sizeof(*name) + strlen(text) + 1);
        memcpy(name->text, text, strlen(text) + 1);
    }
    name->older = known->latest;
    known->latest = name;
}

void names_add(const struct address *address, const char *name)
{
    HOLD(&lock);
    struct known_address *known = find(address);
    if (!known && HASH_COUNT(addresses) == ADDRESS_LIMIT) {
        known = addresses;
        forget_names(&known->latest);
    }
    if (known)
        HASH_DEL(addresses, known);
    else
        known = must_allocate(sizeof(*known));
    known->address = *address;
    HASH_ADD(hh, addresses, address, sizeof(known->address), known);
    put_first(known, name);
}

void names_find(const struct address *address, bool take_unused, struct strings *out)
{
    HOLD(&lock);
    const struct known_address *known = find(address);
    for (struct known_name *name = known ? known->latest : NULL; name; name = name->older) {
        if (!take_unused || !name->used)
            strings_add(out, name->text);
        name->used |= take_unused;
    }
}

static size_t alias_index(const char *alias)
{
    size_t i = 0;
    while (i < ALIAS_LIMIT && !(aliases[i].alias && strcasecmp(aliases[i].alias, alias) == 0))
        i++;
    return i;
}

void names_add_alias(const char *alias, const char *name)
{
    HOLD(&lock);
    size_t i = alias_index(alias);
    if (i == ALIAS_LIMIT)
        i = next_alias++ % ALIAS_LIMIT;
    free(aliases[i].alias);
    free(aliases[i].name);
    aliases[i].alias = must_copy(alias);
    aliases[i].name = must_copy(name);
}

bool names_find_alias(const char *alias, char name[HOST_NAME_SIZE])
{
    HOLD(&lock);
    const size_t i = alias_index(alias);
    if (i < ALIAS_LIMIT)
        snprintf(name, HOST_NAME_SIZE, "%s", aliases[i].name);
    return i < ALIAS_LIMIT;
}
