#pragma once

/* Removes a folder and all in it, read-only parts too. */
void remove_tree(const char *path);
