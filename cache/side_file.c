#include "cache/side_file.h"

#include <fcntl.h>
#include <stdio.h>
#include <stdlib.h>
#include <unistd.h>

#include "base/fs.h"
#include "base/text.h"
#include "proto/fingerprint.h"

static bool remove_fingerprint(struct buffer *content) {
    if (content->size < sizeof(uint64_t)) return false;
    size_t size = content->size - sizeof(uint64_t);
    struct reader end = reader_of(slice_from(buffer_slice(content), size));
    content->size = size;
    return reader_u64(&end) == fingerprint_of(buffer_slice(content));
}

void side_file_read(const char *dir, const char *name, struct buffer *content) {
    char path[PATH_MAX];
    if (!*dir || !text_format(path, sizeof path, "%s/%s", dir, name)) return;
    int fd = open(path, O_RDONLY | O_CLOEXEC | O_NOFOLLOW | O_NONBLOCK);
    if (fd < 0 || !fd_read_all(fd, content) || !remove_fingerprint(content)) buffer_free(content);
    fd_close(&fd);
}

void side_file_write(const char *dir, const char *name, struct buffer *content) {
    char path[PATH_MAX], temporary[PATH_MAX];
    buffer_u64(content, fingerprint_of(buffer_slice(content)));
    if (!*dir || content->error ||
        !text_format(temporary, sizeof temporary, "%s/%s.XXXXXX", dir, name))
        return;
    text_format(path, sizeof path, "%s/%s", dir, name);
    int fd = mkostemp(temporary, O_CLOEXEC);
    if (fd < 0) return;
    if (!fd_write_all(fd, buffer_slice(content)) || rename(temporary, path) < 0) unlink(temporary);
    fd_close(&fd);
}
