/* A model of how Seatbelt reads a profile: the last rule that matches an operation decides. It
 * shares no code with the generator. */
#pragma once

#include <stdbool.h>

struct model;

/* NULL if the text is not a series of well-formed lists, a string is too long for Seatbelt, or a
 * regular expression is invalid. */
struct model *model_parse(const char *profile);
void model_free(struct model *model);

/* What kind of file the subjects are. */
extern const char *model_vnode_type;

/* `subject` is a path, or "localhost:PORT" or "elsewhere:PORT" for a network operation. */
bool model_allows(const struct model *model, const char *operation, const char *subject);
