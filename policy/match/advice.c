#include "policy/match/advice.h"

#include <stdlib.h>

#include "policy/base/path.h"
#include "policy/match/glob.h"

#define PUSH "agentguard allow push REMOTE"
#define SIGN "agentguard allow sign"
#define KEY_OUTSIDE "git can use a key that stays outside, after: "
#define TOKEN_OUTSIDE \
    "a token can be used and yet stay outside, after: agentguard allow credential "
#define SECRET NO_RULE "it may hold a secret"
#define RUN_LATER NO_RULE "programs outside run or trust what is there; make the change outside"
#define ACTS_OUTSIDE NO_RULE "that server would act outside the sandbox"
#define FIRST_CHOSEN_PORT 32768

/* The first row that matches decides. Each has globs, with spaces between them. */
struct row {
    const char *patterns;
    const char *advice; /* NULL: a rule is safe */
};

/* These match the end of a path, or of a directory above it. */
static const struct row secrets[] = {
    {".ssh/known_hosts* .ssh/*.pub .ssh/allowed_signers", NULL},
    {".ssh", KEY_OUTSIDE PUSH ", or " SIGN},
    {".gnupg", KEY_OUTSIDE SIGN},
    {".git-credentials git/credentials", KEY_OUTSIDE PUSH},
    {".config/gh", TOKEN_OUTSIDE "GH_TOKEN"},
    {".netrc .npmrc .yarnrc.yml .pypirc .cargo/credentials* huggingface/token .vault-token "
     ".config/glab-cli",
     TOKEN_OUTSIDE "NAME=HOST"},
    {".aws .kube", SECRET},
    {0},
};

static const struct row sockets[] = {
    {"ssh-*/agent.* ssh-agent* S.gpg-agent.ssh keyring/ssh gcr/ssh .ssh .1password",
     KEY_OUTSIDE PUSH ", or " SIGN},
    {"S.gpg-agent* S.keyboxd S.dirmngr", KEY_OUTSIDE SIGN},
    {"docker*.sock podman* containerd* buildkit* libvirt lxd incus snapd*.socket bus dbus* systemd "
     "tmux-* screen .X11-unix wayland-* vscode-* nvim* emacs* watchman *-state/sock sccache* "
     "nx-* d.sock sbt* turbod",
     ACTS_OUTSIDE},
    {0},
};

/* These match a file's own name. */
#define START_UP_FILES ".bashrc .zshenv .zprofile .zshrc .zlogin"
#define SECRET_NAMES                                                                            \
    ".env .env.* .envrc .pgpass id_rsa* id_dsa* id_ecdsa* id_ed25519* *.key *.pem *.p12 *.pfx " \
    "*.jks *.keystore *.kdbx *.tfstate *secret* *credential* *password* *token *token[._s]* "   \
    "*api[-_]key* *apikey* auth.json *_history krb5cc* .profile .bash_profile " START_UP_FILES
#define CODE_NAMES ".*rc .*init *.sh *.bash *.zsh *.fish *.pth *.so *.desktop *.service *.plist"

/* A client of one of these finds the server that its user started, and hands it commands. */
static const struct row build_clients[] = {
    {"bazel*", ACTS_OUTSIDE "; run `bazel shutdown` outside, and Bazel will start one inside"},
    {"sccache", ACTS_OUTSIDE "; run `sccache --stop-server` outside, or set SCCACHE_SERVER_PORT"},
    {"buck2 mvnd adb", ACTS_OUTSIDE "; stop it, and the client will start one inside"},
    {0},
};

static bool matches_any(const char *patterns, struct span text)
{
    for (struct span pattern = {patterns, 0}; *pattern.start; pattern.start += pattern.length) {
        pattern.start += *pattern.start == ' ';
        pattern.length = strcspn(pattern.start, " ");
        if (glob_match_path(pattern, text, true))
            return true;
    }
    return false;
}

/* Tries each name in the path, and each pair of names. */
static bool has_part(const char *patterns, const char *path)
{
    for (const char *at = path; at; at = strchr(at, '/')) {
        at += *at == '/' || *at == '@';
        const size_t one = strcspn(at, "/");
        if (matches_any(patterns, (struct span){at, one}) ||
            (at[one] &&
             matches_any(patterns, (struct span){at, one + 1 + strcspn(at + one + 1, "/")})))
            return true;
    }
    return false;
}

static const struct row *find_row(const struct row *row, const char *path)
{
    while (row->patterns && !has_part(row->patterns, path))
        row++;
    return row;
}

/* Whether it would be a protected name if it lay in the project, as another project's .envrc is. */
static bool has_protected_name(const struct policy_image *image, const char *path,
                               struct text *room)
{
    const char *project = image_string(image, image->project);
    const char *tail = path + strlen(path);
    for (int names = 0; names < 4 && tail > path && *project; names++) {
        while (*--tail != '/')
            ;
        *room = text_in(room->data, room->capacity);
        TEXT_ADD(room, project, tail);
        const struct verdict verdict = decide_path(image, POLICY_WRITE, room->data);
        if (!verdict.allowed && verdict.rule && verdict.rule->flags & RULE_PRESET)
            return true;
    }
    return false;
}

static const char *path_advice(const struct policy_image *image, const struct denial *denial,
                               const struct policy_rule *rule, struct text *room)
{
    const char *path = denial->target;
    const struct span name = span_of(path_name(path));
    const struct row *known = find_row(secrets, path);
    if (known->patterns)
        return known->advice || denial->op == POLICY_READ ? known->advice : RUN_LATER;
    if (rule && rule->judge == JUDGE_TERMINAL)
        return NO_RULE "it is another terminal";
    if (rule && rule->flags & RULE_PRESET)
        return rule->op == POLICY_READ ? SECRET : RUN_LATER;
    const char *home = image_string(image, image->home);
    if (path_is_within(home, path) || path_is_within(image_string(image, image->project), path) ||
        (path_is_within(path, home) && find_hole_beneath(image, POLICY_READ, path, false)) ||
        matches_any("tmp var var/tmp run run/user run/user/* dev dev/shm mnt media",
                    span_of(path + 1)))
        return NO_RULE "it would open all that lies beneath; allow only the part that is needed";
    if (matches_any(SECRET_NAMES, name))
        return SECRET;
    if (denial->op == POLICY_READ)
        return NULL;
    /* What a preset opens only for reading is installed software, and its settings. */
    const struct verdict reading = decide_path(image, POLICY_READ, path);
    const bool is_installed = !rule && reading.allowed && reading.rule->flags & RULE_PRESET;
    return is_installed || matches_any(CODE_NAMES, name) || has_part(".git bin hooks", path) ||
                   has_protected_name(image, path, room)
               ? RUN_LATER
               : NULL;
}

static int class_of(char c)
{
    return c >= '0' && c <= '9' ? '0' : c >= 'a' && c <= 'z' ? 'a' : c >= 'A' && c <= 'Z' ? 'A' : 0;
}

/* Words change from one kind of character to another only at a capital, or for a number. */
static bool looks_random(struct span word)
{
    size_t changes = 0;
    for (size_t i = 1; i < word.length; i++) {
        const int before = class_of(word.start[i - 1]), now = class_of(word.start[i]);
        changes += before != now && !(before == 'A' && now == 'a');
    }
    return word.length >= 6 && changes >= 3;
}

/* Adds the name, with wildcards for what was chosen at random. Returns how many characters stay. */
static size_t add_steady_name(struct text *glob, const char *name)
{
    size_t steady = 0;
    const bool is_temporary = matches_any("*tmp* *.temp.*", span_of(name));
    for (bool past_mark = false; *name;) {
        struct span word = {name, 1};
        while (class_of(*name) && class_of(name[word.length]))
            word.length++;
        const bool is_number = strspn(name, "0123456789") == word.length;
        /* As Python and sed name theirs. The letters of the first include _. */
        const bool is_stock = matches_any("tmp[a-z0-9]?????* sed??????", span_of(name));
        word.length = is_stock ? strcspn(name, ".-") : word.length;
        const bool is_random = looks_random(word) || (past_mark && word.length >= 6);
        const size_t kept = is_stock && word.length >= 9 ? 3 : is_random ? 0 : word.length;
        if (is_number && (is_temporary || word.length >= 5)) {
            text_add(glob, "[0-9]*");
        } else {
            text_add_bytes(glob, name, kept);
            steady += class_of(*name) ? kept : 0;
            for (size_t i = kept; i < word.length; i++)
                text_add(glob, "?");
        }
        past_mark |= matches_any("tmp temp", word);
        name += word.length;
    }
    return steady;
}

static void advise_on_path(struct denial *denial, const struct policy_image *image,
                           const struct policy_rule *rule, struct text *room)
{
    const char *path = denial->target;
    if (strncmp(path, "/dev/nvidia", strlen("/dev/nvidia")) == 0 && !rule) {
        denial->remedy = GPU_DEVICES;
        return;
    }
    denial->advice = path_advice(image, denial, rule, room);
    if (denial->advice || denial->op == POLICY_READ || strpbrk(path_name(path), "[{$\\"))
        return;
    *room = text_in(room->data, room->capacity);
    text_add_bytes(room, path, (size_t)(path_name(path) - path));
    const size_t steady = add_steady_name(room, path_name(path));
    if (room->truncated || strcmp(room->data, path) == 0)
        return;
    if (steady >= 3)
        denial->remedy = room->data;
    else
        denial->advice = "no rule would match so random a name again; allow its directory, if "
                         "that is safe";
}

static const char *net_advice(const char *target, const char *program)
{
    if (strncmp(target, "unix:", strlen("unix:")) == 0)
        return find_row(sockets, target + strlen("unix:"))->advice;
    const char *colon = strrchr(target, ':');
    const long port = colon ? strtol(colon + 1, NULL, 10) : 0;
    if (port == 2375 || port == 2376) /* Docker's */
        return ACTS_OUTSIDE;
    if (matches_any("localhost:* 127.*:* \\[::1\\]:* \\[::ffff:127.*", span_of(target)))
        return strcmp(program, "java") == 0 && port >= FIRST_CHOSEN_PORT
                   ? ACTS_OUTSIDE ", if it is a build daemon; Gradle starts its own inside"
                   : find_row(build_clients, program)->advice;
    if (matches_any("169.254.* metadata.google.internal* \\[fd00:ec2::*", span_of(target)))
        return NO_RULE "a cloud's metadata service hands out credentials";
    return strcmp(program, "ssh") == 0 && (port == 0 || port == 22) ? KEY_OUTSIDE PUSH
               "; any other use of ssh needs: agentguard allow net HOST:22"
                                                                    : NULL;
}

void advise(struct denial *denial, const struct policy_image *image, const struct policy_rule *rule,
            const char *program, struct text *room)
{
    const bool is_path = denial->op <= POLICY_WRITE;
    if ((denial->remedy && !*denial->remedy) || (is_path && *denial->target != '/'))
        return;
    if ((is_path || denial->op == POLICY_NET) && strpbrk(denial->target, is_path ? "*?" : "*?$"))
        denial->advice = "no rule is offered, since this name would be taken for a pattern";
    else if (is_path)
        advise_on_path(denial, image, rule, room);
    else if (denial->op == POLICY_NET)
        denial->advice = net_advice(denial->remedy ?: denial->target, path_name(program ?: ""));
    else if (denial->op == POLICY_ENV && rule && rule->flags & RULE_PRESET)
        denial->advice = strcmp(denial->target, "SSH_AUTH_SOCK") == 0 ? KEY_OUTSIDE PUSH
                                                                      : TOKEN_OUTSIDE "NAME=HOST";
}

bool is_habitual_read(const struct policy_image *image, const char *path, const char *program)
{
    const struct span name = span_of(path_name(program ?: ""));
    const char *home = image_string(image, image->home);
    /* Bundlers and runtimes list each directory on the way down to the project. */
    if (*path == '/' && path_is_within(image_string(image, image->project), path))
        return !matches_any("ls find du tree grep rg fd python* *sh", name);
    return matches_any("bash dash zsh", name) && path_is_within(path, home) && path[strlen(home)] &&
           matches_any(START_UP_FILES, span_of(path + strlen(home) + 1));
}
