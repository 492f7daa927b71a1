/* The input is settings in the form of a shell script, such as a crushrc. */
#include <stdint.h>
#include <string.h>

#include "policy/base/cleanup.h"
#include "policy/base/memory.h"
#include "policy/load/presets.h"
#include "policy/load/script.h"

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size);

int LLVMFuzzerTestOneInput(const uint8_t *data, size_t size)
{
    static const cJSON *preset;
    preset = preset ?: preset_parse("crush");
    AUTO_FREE char *script = memcpy(must_allocate(size + 1), data, size);
    cJSON_Delete(script_read_servers(script, json_member(json_member(preset, "servers"), "kinds")));
    return 0;
}
