/* Which remote cache a profile has: KILN_REMOTE, else the cache directory if other nodes use it
 * too. */
#pragma once

struct profile;
struct server;

/* Does nothing if it has one. It is called again and again, since another node may come to share
 * the directory. */
void tier_choose(struct server *server, struct profile *profile);
