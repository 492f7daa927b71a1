/* Removing a directory that a sandbox has filled. */
#pragma once

/* Removes as much of `name` as it can, read-only directories included. Follows no symlink. */
void remove_tree_at(int directory, const char *name);
