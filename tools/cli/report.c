
#include "tools/report/report.h"
#include "policy/base/cleanup.h"
#include "tools/cli/cli.h"
#include "tools/record/store.h"

/* The newest log need not be the latest run's, so say which it is. */
static void say_which_run(const struct digest *digest)
{
    static const struct {
        time_t seconds;
        const char *name;
    } units[] = {{86400, "day"}, {3600, "hour"}, {60, "minute"}, {1, "second"}};
    const time_t age = time(NULL) - digest->started;
    size_t unit = 0;
    while (units[unit].seconds > 1 && age < units[unit].seconds)
        unit++;
    const long count = age > 0 ? (long)(age / units[unit].seconds) : 0;
    say("this is the last run that left a log, started %ld %s%s ago (an enforcing run with no "
        "denials leaves none)",
        count, units[unit].name, count == 1 ? "" : "s");
}

static char *find_last_log(void)
{
    CLEANUP(places_done) struct places places = {0};
    if (!find_places(&places))
        return NULL;
    const char *home = places.home;
    char *log = store_find_last(home);
    if (!log) {
        AUTO_FREE char *directory = store_directory(home);
        say("there is no log in %s (an enforcing run with no denials leaves none); to see all "
            "that a command does: agentguard trace -- COMMAND",
            directory);
    }
    return log;
}

int command_report(struct options *options)
{
    const char *named = options->operands[0];
    if ((options->json && options->html) || (named && options->operands[1]))
        return GIVE_UP("usage: agentguard report [--json | --html] [LOG]");
    AUTO_FREE char *log = named ? must_copy(named) : find_last_log();
    CLEANUP(digest_done) struct digest digest;
    digest_init(&digest);
    if (!log || log_read(log, &digest) < 0)
        return EXIT_GUARD_FAILED;
    digest_finish(&digest);
    if (!named && digest.started)
        say_which_run(&digest);

    (options->json ? report_json : options->html ? report_html : report_text)(&digest, log, stdout);
    return 0;
}
