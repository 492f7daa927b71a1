#include <criterion/criterion.h>
#include <string.h>

#include "policy/match/host.h"
#include "tests/unit/policy_fixture.h"

TestSuite(hosts, .init = fixture_init, .fini = fixture_fini);

/* Each rule is "+TEXT" or "-TEXT"; "|" starts a later layer. */
#define IMAGE(op, ...) image_of(op, (const char *const[]){__VA_ARGS__, NULL})

static const struct policy_image *image_of(enum policy_op op, const char *const rules[])
{
    static struct policy_image *image;
    struct rule_list list = {0};
    for (struct rule rule = {.op = op, .origin = "test"}; *rules; rules++) {
        rule.layer += **rules == '|';
        rule.flags = **rules == '-' ? RULE_DENY : 0;
        rule.text = rule.pattern = *rules + 1;
        if (**rules != '|')
            rule_list_add(&list, &rule);
    }
    free(image);
    image = image_compile(&list, "/home/u", "", 0);
    rule_list_done(&list);
    return image;
}

/* Each target is "+TEXT" if it must be allowed, or "-TEXT". */
#define EXPECT(op, image, ...) expect(op, image, (const char *const[]){__VA_ARGS__, NULL})
#define NET(...) IMAGE(POLICY_NET, __VA_ARGS__)

static void expect(enum policy_op op, const struct policy_image *image, const char *const targets[])
{
    for (; *targets; targets++)
        cr_expect_eq(decide_host_text(image, op, *targets + 1).allowed, **targets == '+', "%s",
                     *targets);
}

static bool admits(const struct policy_image *image, const char *name, const char *address)
{
    struct address parsed;
    cr_assert(address_parse((struct span){address, strlen(address)}, &parsed), "%s", address);
    return decide_destination(image, (struct destination){name, &parsed, 443}).allowed;
}

Test(hosts, bad_rules_are_explained)
{
    static const char *const cases[][2] = {
        {"https://a.com", "not a URL"}, {"a.com/path", "not a path"},
        {"a.*.com", "first label"},     {"a.com:0", "port"},
        {"a.com:65536", "port"},        {"a.com:", "port"},
        {"10.1", "not an IP"},          {"10.0.0.0/33", "prefix"},
        {"[::1", "not an IP"},          {"3000", "host is missing"},
        {"", "host is missing"},        {"a..com", "host name"},
        {"unix:run/x", "absolute"},     {"/run/x.sock", "unix:"},
        {"a b", "host name"},
    };
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        const char *problem = host_rule_problem(cases[i][0]);
        cr_expect(problem && strstr(problem, cases[i][1]), "%s: %s", cases[i][0], problem);
    }
    cr_expect_not_null(listen_rule_problem("a.com:80"));
    cr_expect_null(listen_rule_problem("0.0.0.0:80"));
}

Test(hosts, names_wildcards_and_ports)
{
    EXPECT(POLICY_NET, NET("+API.a.com", "+*.b.org:443", "-ads.b.org"), "+api.a.com:22",
           "+api.A.com.", "-xapi.a.com", "-x.api.a.com", "+x.y.b.org:443", "+x.b.org",
           "-x.b.org:80", "-b.org:443", "-xb.org:443", "-ads.b.org:443", "-ads.b.org");
}

Test(hosts, addresses_and_ranges)
{
    EXPECT(POLICY_NET, NET("+10.0.0.0/9:22", "-10.0.0.7", "+[2001:db8::]/32", "+localhost:5432"),
           "+10.127.0.1:22", "-10.128.0.1:22", "-10.1.1.1:23", "-10.0.0.7:22",
           "+[::ffff:10.1.1.1]:22", "-[::ffff:10.0.0.7]:22", "+2001:db8::5", "-2001:db9::5",
           "+127.0.0.1:5432", "+[::1]:5432", "+0.0.0.0:5432", "-localhost:5433");
}

Test(hosts, precedence)
{
    EXPECT(POLICY_NET, NET("-*", "+a.com", "-a.com:22"), "+a.com:443", "-a.com:22", "-b.com");
    EXPECT(POLICY_NET, NET("+a.com", "-a.com"), "-a.com");
    EXPECT(POLICY_NET, NET("-a.com", "|", "+a.com"), "+a.com");
    EXPECT(POLICY_NET, NET("-a.com", "|", "+*"), "-a.com", "+b.com");
    EXPECT(POLICY_NET, NET("+a.com:443", "|", "-*"), "-a.com:443", "-a.com");
}

Test(hosts, unix_sockets_need_their_own_rules)
{
    EXPECT(POLICY_NET,
           NET("+*", "+unix:/run/app", "-unix:/run/app/admin", "+unix:/tmp/s-*/a", "+unix:@x*"),
           "-unix:/run/docker.sock", "+unix:/run/app/web", "-unix:/run/app/admin",
           "-unix:/run/apple", "+unix:/tmp/s-1/a", "+unix:@x/1", "-unix:@y");
}

Test(hosts, listening)
{
    EXPECT(POLICY_LISTEN, IMAGE(POLICY_LISTEN, "+0.0.0.0:3000", "+192.0.2.1:80"), "+127.0.0.1:1",
           "+localhost:1", "+[::]:3000", "+192.0.2.1:3000", "-0.0.0.0:80", "+192.0.2.1:80");
}

Test(hosts, a_name_does_not_admit_sensitive_addresses)
{
    static const char *const addresses[] = {
        "127.0.0.2",
        "0.0.0.0",
        "::1",
        "169.254.169.254",
        "::ffff:169.254.169.254",
        "64:ff9b::a9fe:a9fe",
        "fe80::1",
        "fd00:ec2::254",
        "fd20:ce::254",
        "100.100.100.200",
        "168.63.129.16",
        "192.0.0.192",
    };
    const struct policy_image *image = NET("+a.com");
    for (size_t i = 0; i < ARRAY_LENGTH(addresses); i++)
        cr_expect_not(admits(image, "a.com", addresses[i]), "%s", addresses[i]);
    cr_expect(admits(image, "a.com", "192.0.2.1"));
    cr_expect(admits(NET("+a.com", "+169.254.169.254"), "a.com", "169.254.169.254"));
}

Test(hosts, a_denied_range_holds_against_names)
{
    cr_expect_not(admits(NET("+a.com", "-10.0.0.0/8"), "a.com", "10.1.1.1"));
    cr_expect(admits(NET("-10.0.0.0/8", "|", "+a.com"), "a.com", "10.1.1.1"));
    cr_expect(admits(NET("-*", "+a.com"), "a.com", "10.1.1.1"));
}

Test(hosts, addresses_are_written_canonically)
{
    static const char *const cases[] = {"::", "::1", "1::", "1:0:2::3", "1:0:2:3:4:5:6:ab0"};
    for (size_t i = 0; i < ARRAY_LENGTH(cases); i++) {
        struct address address;
        char buffer[64];
        struct text text = TEXT_IN(buffer);
        cr_assert(address_parse((struct span){cases[i], strlen(cases[i])}, &address));
        text_add_address(&text, &address);
        buffer[text.length - 1] = '\0';
        cr_expect_str_eq(buffer + 1, cases[i]);
    }
}

static bool verifies_tls(const char *policy)
{
    fixture_load(policy);
    return fixture_policy.image->flags & IMAGE_VERIFY_TLS;
}

Test(hosts, only_a_trusted_layer_turns_tls_verification_off)
{
    cr_expect_not(verifies_tls("{}"));
    cr_expect(verifies_tls("{\"net\": {\"verifyTls\": true}}"));
    cr_expect_not(verifies_tls("{\"preset\": \"strict\", \"net\": {\"verifyTls\": false}}"));
    fixture_write(".agentguard.json", "{\"net\": {\"verifyTls\": false}}");
    cr_expect(verifies_tls("{\"preset\": \"strict\"}"));
    cr_expect(strstr(fixture_try("{\"net\": {\"verifyTls\": 1}}"), "true or false"));
}
