/* Whatever is imported must print as valid JSON. */
#include <stdint.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/json/json.h"
#include "tools/import/keys.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    CLEANUP(json_done) cJSON *settings = NULL;
    struct json_error error;
    if (json_parse((const char *)data, size, &settings, &error) < 0 || !cJSON_IsObject(settings))
        return 0;
    const char *base = cJSON_GetStringValue(cJSON_GetObjectItem(settings, "extends"));
    if (base && strpbrk(base, "./\\@"))
        return 0; /* It would open a file. */

    CLEANUP(draft_done) struct draft draft = {0};
    if (import_settings(&draft, settings, "settings.json") < 0)
        return 0;
    AUTO_FREE char *printed = NULL;
    size_t length = 0;
    FILE *out = open_memstream(&printed, &length);
    if (!out)
        return 0;
    draft_print(&draft, out);
    fclose(out);
    CLEANUP(json_done) cJSON *policy = NULL;
    if (json_parse(printed, length, &policy, &error) < 0)
        abort();
    return 0;
}
