#pragma once

/* Removes a directory and all in it, read-only parts too. */
void remove_tree(const char *path);
