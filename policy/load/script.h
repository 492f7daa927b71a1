/* Settings that are a shell script. It is read as text, and never run. */
#pragma once

#include "policy/json/json.h"

/* Turns each line `COMMAND add NAME --some-flag VALUE...`, where COMMAND is that of one of `kinds`,
 * into {KIND: {NAME: {"some_flag": "VALUE..."}}}. Conditions and `source` are not followed. */
cJSON *script_read_servers(const char *script, const cJSON *kinds);
