#include "policy/load/builtin.h"
#include "policy/load/presets.h"
#include "policy/match/path.h"

int add_agent_layer(struct loader *loader)
{
    const char *const *command = loader->request->command;
    const char *name = loader->agent ? loader->agent : command ? path_name(command[0]) : "";
    if (!preset_is_agent(name))
        return 0;
    loader_begin_layer(loader, LAYER_PRESET, name);
    return loader_add_preset(loader, name);
}
