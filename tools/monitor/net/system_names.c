#include "tools/monitor/net/system_names.h"

#include <fcntl.h>
#include <pthread.h>
#include <sys/stat.h>

#include "policy/base/file.h"

#define FILE_LIMIT ((size_t)64 << 20) /* Hosts files that block advertisers are large. */
#define BLANKS " \t\r"

struct entry {
    struct address address;
    const char *name; /* a host or a search domain; NULL for a name server */
};

struct system_file {
    const char *path;
    void (*parse_line)(struct system_file *file, const char *first_word, char **rest);
    struct stat status;
    struct bytes content;
    struct entry *entries;
    size_t count, capacity;
};

static pthread_mutex_t lock = PTHREAD_MUTEX_INITIALIZER;

static void add_entry(struct system_file *file, struct entry entry)
{
    if (file->count == file->capacity) {
        file->capacity = 2 * file->capacity + 8;
        file->entries = must_resize(file->entries, file->capacity, sizeof(entry));
    }
    file->entries[file->count++] = entry;
}

static bool parse_address(const char *word, struct address *out)
{
    return address_parse((struct span){word, strcspn(word, "%")}, out);
}

static void add_names(struct system_file *file, struct address address, char **rest)
{
    for (char *name; (name = strtok_r(NULL, BLANKS, rest));) {
        if (name[strlen(name) - 1] == '.')
            name[strlen(name) - 1] = '\0';
        if (host_name_is_valid(span_of(name)))
            add_entry(file, (struct entry){address, name});
    }
}

static void parse_hosts_line(struct system_file *file, const char *first_word, char **rest)
{
    struct address address;
    if (parse_address(first_word, &address) && !address_is_wildcard(&address))
        add_names(file, address, rest);
}

static void parse_resolver_line(struct system_file *file, const char *first_word, char **rest)
{
    struct address address = {0};
    if (strcmp(first_word, "search") == 0 || strcmp(first_word, "domain") == 0)
        add_names(file, address, rest);
    const char *server = strcmp(first_word, "nameserver") ? NULL : strtok_r(NULL, BLANKS, rest);
    if (server && parse_address(server, &address))
        add_entry(file, (struct entry){.address = address_is_wildcard(&address)
                                                      ? address_loopback_like(&address)
                                                      : address});
}

static struct system_file hosts = {.path = "/etc/hosts", .parse_line = parse_hosts_line};
static struct system_file resolver = {.path = "/etc/resolv.conf",
                                      .parse_line = parse_resolver_line};

/* Takes the lock, which the caller releases. */
static void lock_current(struct system_file *file)
{
    struct stat now = {0};
    stat(file->path, &now);
    pthread_mutex_lock(&lock);
    const struct stat *then = &file->status;
    if (now.st_ino == then->st_ino && now.st_size == then->st_size &&
        now.st_ctim.tv_sec == then->st_ctim.tv_sec && now.st_ctim.tv_nsec == then->st_ctim.tv_nsec)
        return;
    pthread_mutex_unlock(&lock);
    struct bytes content = {0};
    const int result = read_file_at(AT_FDCWD, file->path, FILE_LIMIT, &content);
    pthread_mutex_lock(&lock);
    bytes_done(&file->content);
    file->content = content;
    file->count = 0;
    file->status = result < 0 ? (struct stat){0} : now;
    for (char *lines = file->content.data, *line; (line = strsep(&lines, "\n"));) {
        line[strcspn(line, "#;")] = '\0';
        char *rest;
        const char *first_word = strtok_r(line, BLANKS, &rest);
        if (first_word)
            file->parse_line(file, first_word, &rest);
    }
}

static bool is_usual_loopback(const struct address *address)
{
    const struct address loopback = address_loopback_like(address);
    return address_equal(address, &loopback);
}

bool is_system_name_server(const struct address *address)
{
    lock_current(&resolver);
    bool any = false, found = false;
    for (size_t i = 0; i < resolver.count; i++) {
        any |= !resolver.entries[i].name;
        found |= !resolver.entries[i].name && address_equal(&resolver.entries[i].address, address);
    }
    pthread_mutex_unlock(&lock);
    return any ? found : is_usual_loopback(address);
}

size_t length_before_search_domain(const char *name)
{
    const struct span whole = {name, strlen(name)};
    size_t shortest = 0;
    lock_current(&resolver);
    for (size_t i = 0; i < resolver.count; i++) {
        const char *domain = resolver.entries[i].name;
        if (!domain || whole.length < strlen(domain) + 2)
            continue;
        const size_t length = whole.length - strlen(domain) - 1;
        if (name[length] == '.' && (!shortest || length < shortest) &&
            host_name_ends_with(whole, span_of(domain)))
            shortest = length;
    }
    pthread_mutex_unlock(&lock);
    return shortest;
}

void hosts_file_find(const struct address *address, struct strings *out)
{
    if (is_usual_loopback(address)) {
        strings_add(out, "localhost");
        return;
    }
    lock_current(&hosts);
    for (size_t i = 0; i < hosts.count; i++) {
        if (address_equal(&hosts.entries[i].address, address))
            strings_add(out, hosts.entries[i].name);
    }
    pthread_mutex_unlock(&lock);
}
