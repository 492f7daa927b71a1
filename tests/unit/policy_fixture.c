#include "tests/unit/policy_fixture.h"

#include <criterion/criterion.h>
#include <fcntl.h>
#include <ftw.h>
#include <limits.h>
#include <stdio.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/file.h"
#include "policy/base/path.h"
#include "policy/match/decide.h"

extern char **environ;

struct policy_request fixture_request;
struct policy fixture_policy;
static char root[PATH_MAX];

void fixture_init(void)
{
    char name[] = "/var/tmp/agentguard-unit.XXXXXX"; /* which no preset grants */
    cr_assert(mkdtemp(name) && realpath(name, root));
    static char *empty[] = {NULL};
    environ = empty;
    cr_assert_eq(setenv("HOME", fixture_path("~"), 1), 0);
    cr_assert_eq(make_directories(fixture_path("~")), 0);
    cr_assert_eq(make_directories(fixture_path(".")), 0);
    cr_assert_eq(chdir(fixture_path(".")), 0);
}

static int remove_entry(const char *path, const struct stat *status, int type, struct FTW *where)
{
    (void)status, (void)type, (void)where;
    return remove(path);
}

void fixture_fini(void)
{
    policy_done(&fixture_policy);
    strings_done(&fixture_request.policy_files);
    nftw(root, remove_entry, 16, FTW_DEPTH | FTW_PHYS);
}

const char *fixture_path(const char *path)
{
    static char buffers[8][PATH_MAX];
    static size_t next;
    char *buffer = buffers[next++ % 8];
    AUTO_FREE char *start = must_format("%s/%s", root, *path == '~' ? "home" : "project");
    cr_assert_eq(path_join(buffer, PATH_MAX, start, path + (*path == '~' ? strspn(path, "~/") : 0)),
                 0);
    return buffer;
}

static const char *with_parents(const char *path)
{
    AUTO_FREE char *parent = must_copy(fixture_path(path));
    path_to_parent(parent);
    cr_assert_eq(make_directories(parent), 0);
    return fixture_path(path);
}

void fixture_write(const char *path, const char *content)
{
    cr_assert_eq(replace_file_at(AT_FDCWD, with_parents(path), content, strlen(content), 0600), 0);
}

void fixture_link(const char *path, const char *target)
{
    cr_assert_eq(symlink(fixture_path(target), with_parents(path)), 0);
}

const char *fixture_try(const char *text)
{
    policy_done(&fixture_policy);
    strings_done(&fixture_request.policy_files);
    if (text) {
        fixture_write("p.json", text);
        strings_add(&fixture_request.policy_files, fixture_path("p.json"));
    }
    return policy_load(&fixture_request, &fixture_policy) < 0 ? fixture_policy.error : "";
}

void fixture_load(const char *text)
{
    const char *error = fixture_try(text);
    cr_assert_str_empty(error, "%s", error);
}

bool may_read(const char *path)
{
    return decide_path(fixture_policy.image, POLICY_READ, fixture_path(path)).allowed;
}

bool may_write(const char *path)
{
    return decide_path(fixture_policy.image, POLICY_WRITE, fixture_path(path)).allowed;
}

bool has_notice(const char *part)
{
    for (size_t i = 0; i < fixture_policy.notices.count; i++) {
        if (strstr(fixture_policy.notices.items[i], part))
            return true;
    }
    return false;
}
