/* What the AWS_* variables and the credentials file say about reaching S3. */
#pragma once

#include "base/scope.h"

/* None of its texts is NULL, and one that is not set is empty. */
typedef struct gw_aws {
    const char *key_id, *secret, *token; /* without a key, requests are not signed */
    const char *region, *endpoint, *ca_bundle;
    int64_t attempts;
} gw_aws;

/* The scope owns it. */
const gw_aws *gw_aws_read(gw_scope *scope);
