/* Decisions about hosts, ports and Unix sockets. A rule's text is in its `pattern`. */
#pragma once

#include "policy/match/decide.h"
#include "policy/match/host_pattern.h"

/* Room for any host:port. */
#define HOST_TARGET_SIZE (HOST_NAME_SIZE + sizeof(":65535"))

/* At least one of `name` and `address` is set. With both, the name resolved to the address. */
struct destination {
    const char *name;
    const struct address *address;
    uint16_t port; /* 0 asks whether any port is allowed */
};

/* NULL if `text` is a valid rule, or else the cause and the likely fix. The path in a unix: rule
 * must already be expanded; it is matched against resolved paths. */
const char *host_rule_problem(const char *text);

/* The same for net.listen, which takes no names. */
const char *listen_rule_problem(const char *text);

/* The same for a target, which is a rule without wildcards or ranges. */
const char *host_target_problem(const char *text);

/* `op` is POLICY_NET or POLICY_LISTEN; `target` is a host, host:port, an address or unix:PATH. An
 * invalid one is denied. Listening on loopback is allowed with no rule. */
struct verdict decide_host_text(const struct policy_image *image, enum policy_op op,
                                const char *target);

/* A name admits its address unless that is sensitive, or a rule for addresses denies it. */
struct verdict decide_destination(const struct policy_image *image, struct destination destination);

/* Of an allowed destination: the rule that makes it download-only, or NULL. */
const struct policy_rule *find_download_rule(const struct policy_image *image,
                                             struct destination destination);
bool has_credential(const struct policy_image *image, struct destination destination);
bool host_rule_matches(const char *text, struct destination destination);
bool host_rule_covers(const char *text, const char *target); /* as for decide_host_text() */

struct verdict decide_listen(const struct policy_image *image, const struct address *address,
                             uint16_t port);

/* `name` is a resolved path or "@abstract". Only unix: rules match; "*" does not. */
struct verdict decide_unix_socket(const struct policy_image *image, const char *name);

/* Whether a deny that names its target decided, as opposed to "*" or the lack of a rule. */
bool is_denied_expressly(const struct policy_image *image, struct verdict verdict);

/* host:port, by name if there is one. */
void describe_destination(struct text *text, struct destination destination);
