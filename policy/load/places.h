/* Where things are for this user and this directory. */
#pragma once

#define PROJECT_POLICY_NAME ".agentguard.json"

/* All are absolute; the first three are also free of symlinks. */
struct places {
    char *home;
    char *cwd;
    char *project;        /* NULL in "/", in home and above it, as are the last three */
    char *config;         /* $XDG_CONFIG_HOME/agentguard */
    char *state;          /* $XDG_STATE_HOME/agentguard */
    char *user_policy;    /* config/policy.json */
    char *project_policy; /* project/.agentguard.json */
    char *allowances;     /* config/projects/KEY.json, which `agentguard allow` writes */
    char *trust_record;   /* state/trust/KEY */
};

/* Returns 0, or a negative errno and a message to be freed. Call places_done() either way. */
int places_find(struct places *places, char **error);
void places_done(struct places *places);
