#include "daemon/worker/pch/pch.h"

#include <stdlib.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>
#include <xxhash.h>

#include "base/clock.h"
#include "base/fs.h"
#include "base/log.h"
#include "proto/limits.h"

#define TRAILER_SIZE (2 * sizeof(uint64_t))

static bool finish_checksum(struct checksum_job *job) {
    if (job->is_running) pthread_join(job->thread, NULL);
    job->is_running = false;
    return job->succeeded;
}

void pch_free(struct pch *pch) {
    if (!pch) return;
    finish_checksum(&pch->checksum);
    prelude_free(&pch->kept);
    snapshot_free(&pch->files);
    block_unref(pch->manifest);
    free(pch);
}

static void encode(struct buffer *out, const struct pch *pch) {
    buffer_u64(out, pch->maker);
    buffer_bytes(out, digest_slice(&pch->includes_key));
    buffer_u32(out, pch->offers_std_headers);
    buffer_u32(out, pch->needs_program);
    buffer_u64(out, pch->image_size);
    buffer_u64(out, pch->image_checksum);
    buffer_u64(out, pch->inode);
    buffer_bytes(out, pch->log);
    buffer_u32(out, pch->trap_count);
    for (const struct trap *trap = pch->traps; trap < pch->traps + pch->trap_count; trap++) {
        buffer_bytes(out, trap->name);
        buffer_u32(out, trap->stage);
        buffer_u32(out, trap->is_for_typedef);
    }
    buffer_u32(out, (uint32_t)pch->kept.count);
    for (size_t i = 0; i < pch->kept.count; i++) {
        const struct prelude_item *item = &pch->kept.items[i];
        buffer_u32(out, item->kind);
        buffer_u32(out, item->traits);
        buffer_bytes(out, item->text);
        buffer_u32(out, item->line);
        buffer_u32(out, item->line_count);
        buffer_u32(out, item->stage);
    }
    snapshot_encode(out, &pch->files);
}

/* Decodes all but the snapshot, and leaves the reader at that. */
static struct reader decode_head(struct pch *pch) {
    struct reader in = reader_of(block_slice(pch->manifest));
    pch->maker = reader_u64(&in);
    pch->includes_key = digest_from(reader_bytes(&in));
    pch->offers_std_headers = reader_u32(&in);
    pch->needs_program = reader_u32(&in);
    pch->image_size = reader_u64(&in);
    pch->image_checksum = reader_u64(&in);
    pch->inode = reader_u64(&in);
    pch->log = reader_bytes(&in);
    pch->trap_count = (uint32_t)min_u64(reader_u32(&in), MAX_NAMES);
    for (struct trap *trap = pch->traps; trap < pch->traps + pch->trap_count; trap++) {
        trap->name = reader_bytes(&in);
        trap->stage = reader_u32(&in);
        trap->is_for_typedef = reader_u32(&in);
    }
    prelude_free(&pch->kept);
    pch->kept.count = reader_u32(&in);
    pch->kept.count = min_u64(pch->kept.count, in.left);
    pch->kept.items = must(calloc(pch->kept.count + 1, sizeof *pch->kept.items));
    for (size_t i = 0; i < pch->kept.count; i++) {
        struct prelude_item *item = &pch->kept.items[i];
        item->kind = reader_u32(&in);
        item->traits = reader_u32(&in);
        item->text = reader_bytes(&in);
        item->line = reader_u32(&in);
        item->line_count = reader_u32(&in);
        item->stage = reader_u32(&in);
    }
    return in;
}

/* Reading in pieces that fit the processor's cache is as fast as a mapping, and a file that is
 * truncated meanwhile raises no signal. */
static bool checksum_image(int fd, uint64_t size, uint64_t *ret_checksum) {
    uint8_t piece[128 * KIB];
    XXH3_state_t *state = must(XXH3_createState());
    XXH3_64bits_reset(state);
    uint64_t done = 0;
    for (ssize_t got; done < size; done += (uint64_t)got) {
        got = pread(fd, piece, min_u64(sizeof piece, size - done), (off_t)done);
        if (got <= 0) break;
        XXH3_64bits_update(state, piece, (size_t)got);
    }
    *ret_checksum = XXH3_64bits_digest(state);
    XXH3_freeState(state);
    return done == size;
}

static int64_t mtime_ns_of(const struct stat *status) {
    return status->st_mtim.tv_sec * NS_PER_SECOND + status->st_mtim.tv_nsec;
}

static void *run_checksum(void *context) {
    struct pch *pch = context;
    pch->checksum.succeeded =
        checksum_image(pch->checksum.fd, pch->image_size, &pch->image_checksum);
    return NULL;
}

static void start_checksum(struct pch *pch, int fd, void *(*run)(void *pch)) {
    pch->checksum.fd = fd;
    pch->checksum.is_running = pthread_create(&pch->checksum.thread, NULL, run, pch) == 0;
    if (!pch->checksum.is_running) run(pch);
}

void pch_begin_checksum(struct pch *pch, int fd, uint64_t image_size) {
    finish_checksum(&pch->checksum);
    pch->image_size = image_size;
    start_checksum(pch, fd, run_checksum);
}

bool pch_write(struct pch *pch, int fd) {
    struct stat status;
    if (!finish_checksum(&pch->checksum) || fstat(fd, &status) < 0) return false;
    pch->inode = status.st_ino;
    struct buffer out = BUFFER_UP_TO(LIMIT_RESULT);
    encode(&out, pch);
    pch->manifest = must(block_copy(buffer_slice(&out)));
    buffer_u64(&out, pch->manifest->size);
    buffer_u64(&out, XXH3_64bits(pch->manifest->bytes, pch->manifest->size));
    bool ok = !out.error && lseek(fd, (off_t)pch->image_size, SEEK_SET) >= 0 &&
              fd_write_all(fd, buffer_slice(&out)) && fstat(fd, &status) == 0;
    buffer_free(&out);
    decode_head(pch);
    pch->verified_mtime_ns = mtime_ns_of(&status);
    return ok;
}

static struct block *read_manifest(int fd, uint64_t file_size) {
    uint8_t trailer[TRAILER_SIZE];
    if (file_size < sizeof trailer) return NULL;
    uint64_t end = file_size - sizeof trailer;
    if (pread(fd, trailer, sizeof trailer, (off_t)end) != sizeof trailer) return NULL;
    struct reader in = reader_of((struct slice){trailer, sizeof trailer});
    uint64_t size = reader_u64(&in), checksum = reader_u64(&in);
    struct block *manifest = size <= min_u64(end, LIMIT_RESULT) ? block_new(size) : NULL;
    if (manifest && pread(fd, manifest->bytes, size, (off_t)(end - size)) == (ssize_t)size &&
        XXH3_64bits(manifest->bytes, size) == checksum)
        return manifest;
    block_unref(manifest);
    return NULL;
}

struct pch *pch_read(int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0) return NULL;
    struct pch *pch = must(calloc(1, sizeof *pch));
    pch->manifest = read_manifest(fd, (uint64_t)status.st_size);
    struct reader in = decode_head(pch);
    snapshot_decode(&in, &pch->files);
    if (!in.bad && pch->inode == status.st_ino) return pch;
    pch_free(pch);
    return NULL;
}

bool pch_verify(struct pch *pch, int fd) {
    struct stat status;
    if (fstat(fd, &status) < 0 || status.st_ino != pch->inode) return false;
    if (pch->verified_mtime_ns == mtime_ns_of(&status)) return true;
    uint64_t checksum;
    if (!checksum_image(fd, pch->image_size, &checksum) || checksum != pch->image_checksum)
        return false;
    pch->verified_mtime_ns = mtime_ns_of(&status);
    return true;
}

static void *run_verify(void *context) {
    struct pch *pch = context;
    pch_verify(pch, pch->checksum.fd);
    return NULL;
}

void pch_begin_verify(struct pch *pch, int fd) {
    start_checksum(pch, fd, run_verify);
}

void pch_end_verify(struct pch *pch) {
    finish_checksum(&pch->checksum);
}
