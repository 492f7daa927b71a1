/* The formats that `config import` reads. Each importer returns 0, or sets draft->error. */
#pragma once

#include "tools/import/keys.h"

extern const struct key srt_keys[];
int import_srt(struct draft *draft, const cJSON *settings);

/* Whether the settings have the five lists that sandbox-runtime insists on, and do not allow "*".
 */
bool srt_is_valid(const cJSON *settings);

extern const struct key fence_keys[];

/* `file` is where the settings came from: what they extend is found from there. */
int import_fence(struct draft *draft, const cJSON *settings, const char *file);

/* Adds the rules of one of Fence's templates; returns false for a name that it does not know. */
bool fence_add_template(struct draft *draft, const char *name);

/* Reads a JSON object, to be freed with cJSON_Delete(); or sets draft->error and returns NULL. */
cJSON *import_read_file(struct draft *draft, const char *file);

/* Recognises the format, and leaves a settled draft. */
int import_settings(struct draft *draft, const cJSON *settings, const char *file);
