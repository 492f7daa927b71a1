#include "tools/record/credentials.h"

#include <string.h>

#include "policy/base/path.h"
#include "policy/base/text.h"

static bool is_one_of(const char *name, const char *const names[], size_t count)
{
    for (size_t i = 0; i < count; i++) {
        if (strcmp(name, names[i]) == 0)
            return true;
    }
    return false;
}

static bool has_telling_name(const char *path)
{
    static const char *const names[] = {".env",    ".netrc",     ".pgpass",  ".git-credentials",
                                        ".pypirc", "id_ed25519", "id_ecdsa", "id_rsa"};
    static const char *const samples[] = {".example", ".sample", ".template"};
    const char *name = path_name(path);
    if (strncmp(name, ".env.", 5) == 0)
        return !is_one_of(strrchr(name, '.'), samples, ARRAY_LENGTH(samples));
    return is_one_of(name, names, ARRAY_LENGTH(names));
}

static bool is_in_store(const char *path_in_home)
{
    static const char *const stores[] = {"/.ssh", "/.aws", "/.gnupg", "/.kube"};
    for (size_t i = 0; i < ARRAY_LENGTH(stores); i++) {
        if (path_is_within(path_in_home, stores[i]))
            return true;
    }
    return false;
}

bool is_credential(const struct event *event, const char *home)
{
    if (event->protected_target &&
        (event->op == POLICY_READ || (event->rule && strstr(event->rule, ": read.deny "))))
        return true;
    if (path_is_within(event->target, home) && is_in_store(event->target + strlen(home)))
        return true;
    return !event->directory && has_telling_name(event->target);
}

bool name_suggests_secret(const char *name)
{
    static const char *const signs[] = {"secret", "credential", "password",
                                        "token",  ".pem",       ".key"};
    for (size_t i = 0; i < ARRAY_LENGTH(signs); i++) {
        if (strcasestr(name, signs[i]))
            return true;
    }
    return has_telling_name(name);
}
