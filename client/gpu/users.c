#include "client/gpu/users.h"

static unsigned place_of(const struct users *users, struct stream stream) {
    unsigned place = 0;
    while (place < users->count && !stream_equals(users->streams[place], stream)) place++;
    return place;
}

static bool join_to_write(struct users *users, struct stream stream, struct error *err) {
    for (unsigned i = 0; i < users->count; i++)
        if (!stream_follow(stream, users->streams[i], err)) return false;
    users->streams[0] = stream;
    users->count = 1;
    users->first_writes = true;
    return true;
}

bool users_join(struct users *users, struct stream stream, bool writes, struct error *err) {
    if (writes) return join_to_write(users, stream, err);
    if (place_of(users, stream) < users->count) return true;
    if (users->first_writes && !stream_follow(stream, users->streams[0], err)) return false;
    /* By waiting for another reader, it can stand for both. */
    if (users->count == MAX_USERS) {
        if (!stream_follow(stream, users->streams[MAX_USERS - 1], err)) return false;
        users->count--;
    }
    users->streams[users->count++] = stream;
    return true;
}

bool users_dismiss(struct users *users, struct stream stream, struct error *err) {
    unsigned place = place_of(users, stream);
    if (place == users->count) return true;
    if (!stream_finish(stream, err)) return false;
    if (place == 0) users->first_writes = false;
    users->streams[place] = users->streams[--users->count];
    return true;
}

bool users_dismiss_all(struct users *users, struct error *err) {
    while (users->count)
        if (!users_dismiss(users, users->streams[0], err)) return false;
    return true;
}
