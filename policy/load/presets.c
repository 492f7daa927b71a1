#include "policy/load/presets.h"

#include <string.h>

const struct preset *preset_find(const char *name)
{
    for (const struct preset *preset = embedded_presets; preset->name; preset++) {
        if (strcmp(preset->name, name) == 0)
            return preset;
    }
    return NULL;
}

bool preset_is_base(const char *name)
{
    return strcmp(name, "code") == 0 || strcmp(name, "strict") == 0 || strcmp(name, "none") == 0;
}

bool preset_is_agent(const char *name)
{
    return !preset_is_base(name) && !strchr(name, '/') && preset_find(name);
}

bool preset_narrows(const char *name, const char *other)
{
    return strcmp(name, other) == 0 || (strcmp(name, "strict") == 0 && strcmp(other, "code") == 0);
}
