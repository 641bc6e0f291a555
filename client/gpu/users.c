#include "client/gpu/users.h"

static unsigned index_of(const struct stream_users *users, struct gpu_stream stream) {
    unsigned index = 0;
    while (index < users->count && !stream_equals(users->streams[index], stream)) index++;
    return index;
}

static bool add_writer(struct stream_users *users, struct gpu_stream stream, struct error *err) {
    for (unsigned i = 0; i < users->count; i++)
        if (!stream_wait_for(stream, users->streams[i], err)) return false;
    users->streams[0] = stream;
    users->count = 1;
    users->first_writes = true;
    return true;
}

bool stream_users_add(struct stream_users *users, struct gpu_stream stream, bool writes,
                      struct error *err) {
    if (writes) return add_writer(users, stream, err);
    if (index_of(users, stream) < users->count) return true;
    if (users->first_writes && !stream_wait_for(stream, users->streams[0], err)) return false;
    /* By waiting for another reader, it can stand for both. */
    if (users->count == MAX_STREAM_USERS) {
        if (!stream_wait_for(stream, users->streams[MAX_STREAM_USERS - 1], err)) return false;
        users->count--;
    }
    users->streams[users->count++] = stream;
    return true;
}

bool stream_users_remove(struct stream_users *users, struct gpu_stream stream, struct error *err) {
    unsigned index = index_of(users, stream);
    if (index == users->count) return true;
    if (!stream_synchronize(stream, err)) return false;
    if (index == 0) users->first_writes = false;
    users->streams[index] = users->streams[--users->count];
    return true;
}

bool stream_users_remove_all(struct stream_users *users, struct error *err) {
    while (users->count)
        if (!stream_users_remove(users, users->streams[0], err)) return false;
    return true;
}
