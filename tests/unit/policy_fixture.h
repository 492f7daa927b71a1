/* A throwaway home and project in which to load policies. Criterion gives each test a process. */
#pragma once

#include "policy/load/load.h"

/* For TestSuite(): makes ROOT/home and ROOT/project, clears the environment, enters the project. */
void fixture_init(void);
void fixture_fini(void);

/* In each `path` below, a leading ~ is the home and a relative path starts at the project. */
const char *fixture_path(const char *path);
void fixture_write(const char *path, const char *content);
void fixture_link(const char *path, const char *target);

/* The request for the next load, and the outcome of the last. */
extern struct policy_request fixture_request;
extern struct policy fixture_policy;

/* Loads with `text`, unless NULL, as a --policy file. Returns the error, or "" on success. */
const char *fixture_try(const char *text);

/* The same, but success is asserted. */
void fixture_load(const char *text);

bool may_read(const char *path);
bool may_write(const char *path);
bool has_notice(const char *part);
