#include "policy/load/resolve.h"

#include <string.h>
#include <uthash.h>

#include "policy/match/path.h"
#include "policy/support/cleanup.h"

#define MAX_LINKS 40

struct known_name {
    UT_hash_handle hh;
    char *target; /* NULL unless it is a symlink */
    bool exists;
    char path[];
};

static const struct known_name *look_up(struct resolver *resolver, const char *path, size_t length)
{
    struct known_name *name = NULL;
    HASH_FIND(hh, resolver->names, path, length, name);
    if (name)
        return name;
    name = must_allocate(sizeof(*name) + length + 1);
    memcpy(name->path, path, length);
    char target[PATH_MAX];
    const ssize_t size = readlink(path, target, sizeof(target) - 1);
    name->exists = size >= 0 || errno == EINVAL;
    if (size > 0) {
        target[size] = '\0';
        name->target = must_copy(target);
    }
    HASH_ADD_KEYPTR(hh, resolver->names, name->path, length, name);
    return name;
}

/* Walks `rest` from out->path. */
static int walk(struct resolver *resolver, const char *rest, struct resolution *out)
{
    if (*rest == '/')
        memcpy(out->path, "/", 2);
    for (size_t length = 0; *(rest += strspn(rest, "/")); rest += length) {
        length = strcspn(rest, "/");
        if (length <= 2 && strncmp(rest, "..", length) == 0) {
            if (length == 2)
                path_to_parent(out->path);
            out->exists |= length == 2; /* The next name is looked up afresh. */
            continue;
        }
        const size_t start = out->path[1] ? strlen(out->path) + 1 : 1;
        if (start + length >= sizeof(out->path))
            return -ENAMETOOLONG;
        out->path[start - 1] = '/';
        memcpy(out->path + start, rest, length);
        out->path[start + length] = '\0';
        if (!out->exists)
            continue;
        const struct known_name *name = look_up(resolver, out->path, start + length);
        out->exists = name->exists;
        if (!name->target)
            continue;
        if (out->links.count == MAX_LINKS)
            return -ELOOP;
        strings_add(&out->links, out->path);
        path_to_parent(out->path);
        const int result = walk(resolver, name->target, out);
        if (result < 0)
            return result;
    }
    return 0;
}

int resolve_rule_path(struct resolver *resolver, const char *path, struct resolution *out)
{
    memcpy(out->path, "/", 2);
    out->links = (struct strings){0};
    out->exists = true;
    return walk(resolver, path, out);
}

void resolver_done(struct resolver *resolver)
{
    struct known_name *name = resolver->names;
    HASH_CLEAR(hh, resolver->names);
    while (name) {
        struct known_name *next = name->hh.next;
        free(name->target);
        free(name);
        name = next;
    }
}
