/* Where a bucket is, and the keys for it: from the client's variables, or else from its AWS
 * profile. No metadata service is asked. */
#pragma once

#include "cache/remote/common/url.h"
#include "cache/remote/http/aws_profile.h"
#include "cache/remote/http/credential_cache.h"

/* What the threads of one remote cache share. */
struct s3_source {
    const char *bucket;
    struct text_list variables; /* in `variable_bytes` */
    uint8_t variable_bytes[128 * KIB];
    unsigned process_timeout_ms;
    struct credential_cache process_keys;
};

struct s3_access {
    struct url server; /* the bucket's */
    char region[64];
    char ca_file[PATH_MAX]; /* "" unless AWS_CA_BUNDLE or the profile names one */
    struct aws_keys keys;
};

/* `source` starts zeroed, and borrows `bucket`. Fails on a mistake in the variables. One in the
 * files is left for s3_access_get to report, since it can be put right while the source lives. */
bool s3_source_init(struct s3_source *source, const char *bucket, struct text_list variables,
                    uint64_t timeout_ms, struct error *err);

/* What can be known without running a program. */
struct s3_preview {
    struct url server;
    uint64_t server_tag; /* differs between sources whose servers may differ */
    bool is_anonymous;
};

struct s3_preview s3_source_preview(const struct s3_source *source);

/* Reads the profile as it is now, so that new keys go with the endpoint that was written with them.
 * It may run the profile's credential_process. */
bool s3_access_get(struct s3_source *source, struct s3_access *ret_access, struct error *err);
