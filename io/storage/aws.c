#include "io/storage/aws.h"

#include "base/text.h"
#include "io/storage/storage.h"

enum { USUAL_ATTEMPTS = 8, LARGEST_FILE = 1 << 20 };

static const char *variable(const char *name, const char *otherwise)
{
    const char *value = getenv(name);
    return value && *value ? value : otherwise;
}

static char *trimmed(char *text)
{
    for (size_t length = strlen(text); length && strchr(" \t", text[length - 1]);)
        text[--length] = '\0';
    return text + strspn(text, " \t");
}

static void take_setting(gw_aws *aws, const char *key, const char *value)
{
    const char *keys[] = {"aws_access_key_id", "aws_secret_access_key", "aws_session_token",
                          "region", "endpoint_url"};
    const char **fields[] = {&aws->key_id, &aws->secret, &aws->token, &aws->region, &aws->endpoint};
    for (size_t i = 0; i < GW_COUNT_OF(keys); i++) {
        if (strcasecmp(key, keys[i]) == 0)
            *fields[i] = value;
    }
}

/* Returns whether the file has the profile. */
static bool read_profile(gw_scope *scope, gw_aws *aws, const char *path, const char *profile)
{
    gw_gathered *file = gw_storage_read_if_there(scope, path, LARGEST_FILE);
    gw_error_locate(&scope->error, "%s", path);
    const char *heading = gw_scope_print(scope, "[%s]", profile);
    const char *long_heading = gw_scope_print(scope, "[profile %s]", profile);
    bool is_inside = false;
    bool is_there = false;
    for (char *rest = file ? file->bytes.items : NULL; rest;) {
        char *line = trimmed(strsep(&rest, "\r\n"));
        if (*line == '[')
            is_there |= is_inside = strcmp(line, heading) == 0 || strcmp(line, long_heading) == 0;
        char *key = strsep(&line, "=");
        if (is_inside && line)
            take_setting(aws, trimmed(key), trimmed(line));
    }
    return is_there;
}

static void read_files(gw_scope *scope, gw_aws *aws)
{
    const char *home = variable("HOME", "/nonexistent");
    const char *profile = variable("AWS_PROFILE", "default");
    const char *config = variable("AWS_CONFIG_FILE", gw_scope_print(scope, "%s/.aws/config", home));
    const char *credentials =
        variable("AWS_SHARED_CREDENTIALS_FILE", gw_scope_print(scope, "%s/.aws/credentials", home));
    bool is_there = read_profile(scope, aws, config, profile);
    if (!read_profile(scope, aws, credentials, profile) && !is_there &&
        variable("AWS_PROFILE", NULL))
        gw_fail(scope, GW_ERR_INVALID, "AWS_PROFILE is '%s', which neither %s nor %s has", profile,
                credentials, config);
}

const gw_aws *gw_aws_read(gw_scope *scope)
{
    gw_aws *aws = gw_scope_allocate(scope, 1, sizeof *aws);
    if (!aws)
        return NULL;
    *aws = (gw_aws){"", "", "", "us-east-1", "", variable("AWS_CA_BUNDLE", ""), USUAL_ATTEMPTS};
    read_files(scope, aws);
    if (variable("AWS_ACCESS_KEY_ID", NULL)) {
        aws->key_id = variable("AWS_ACCESS_KEY_ID", "");
        aws->secret = variable("AWS_SECRET_ACCESS_KEY", "");
        aws->token = variable("AWS_SESSION_TOKEN", "");
    }
    aws->region = variable("AWS_REGION", variable("AWS_DEFAULT_REGION", aws->region));
    aws->endpoint = variable("AWS_ENDPOINT_URL_S3", variable("AWS_ENDPOINT_URL", aws->endpoint));
    const char *attempts = variable("AWS_MAX_ATTEMPTS", NULL);
    if (attempts && !gw_text_to_int(attempts, 1, 1000, &aws->attempts))
        gw_fail(scope, GW_ERR_INVALID, "AWS_MAX_ATTEMPTS must be from 1 to 1000, not '%s'",
                attempts);
    if (*aws->key_id && !*aws->secret)
        gw_fail(scope, GW_ERR_INVALID, "there is an AWS key id, but no AWS_SECRET_ACCESS_KEY");
    if (aws->region[strspn(aws->region,
                           "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789-_")])
        gw_fail(scope, GW_ERR_INVALID, "'%s' is not the name of an AWS region", aws->region);
    if (strpbrk(aws->token, "\r\n") || strpbrk(aws->key_id, "\r\n"))
        gw_fail(scope, GW_ERR_INVALID, "the AWS key id or session token has a line break");
    return gw_ok(scope) ? aws : NULL;
}
