#include "tools/cli/import.h"

#include <string.h>

#include "policy/base/cleanup.h"
#include "tools/cli/cli.h"
#include "tools/import/formats.h"
#include "tools/record/message.h"

int config_import(const char *file)
{
    CLEANUP(draft_done) struct draft draft = {0};
    cJSON *settings = import_read_file(&draft, file);
    if (!settings) {
        say("%s", draft.error);
        return EXIT_GUARD_FAILED;
    }
    const int status = import_settings(&draft, settings, file);
    cJSON_Delete(settings);
    if (status < 0) {
        say("%s: %s", file, draft.error);
        return EXIT_GUARD_FAILED;
    }
    say("%s: read as %s settings", file, draft.format);
    for (size_t i = 0; i < draft.notes.count; i++)
        say("%s", draft.notes.items[i]);
    draft_print(&draft, stdout);
    if (fflush(stdout) != 0 || ferror(stdout)) {
        say("cannot write the policy: %s", strerror(errno));
        return EXIT_GUARD_FAILED;
    }
    return 0;
}
