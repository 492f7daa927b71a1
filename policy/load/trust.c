#include "policy/load/trust.h"

#include <fcntl.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/load/presets.h"

void trust_list_widenings(const struct sources *project, const char *base, struct strings *out)
{
    const char *preset = sources_preset(project, base);
    if (!preset_narrows(preset, base))
        strings_add_format(out, "preset %s", preset);
    for (size_t i = 0; i < project->count; i++) {
        if (project->items[i].root)
            document_list_grants(project->items[i].root, out);
        else
            strings_add_format(out, "extends %s", project->items[i].origin);
    }
}

static char *record_for(const struct places *places, const char *digest)
{
    return must_format("%s  %s\n", digest, places->project_policy);
}

bool trust_is_recorded(const struct places *places, const char *digest)
{
    AUTO_FREE char *expected = record_for(places, digest);
    CLEANUP(bytes_done) struct bytes found = {0};
    return read_file_at(AT_FDCWD, places->trust_record, strlen(expected), &found) == 0 &&
           strcmp(found.data, expected) == 0;
}

int trust_record(const struct places *places, const char *digest)
{
    AUTO_FREE char *directory = must_copy_parent(places->trust_record);
    const int result = make_directories(directory);
    AUTO_FREE char *record = record_for(places, digest);
    return result < 0
               ? result
               : replace_file_at(AT_FDCWD, places->trust_record, record, strlen(record), 0600);
}
