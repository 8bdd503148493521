#include "proto/link/key.h"

#include <errno.h>
#include <fcntl.h>
#include <limits.h>
#include <pwd.h>
#include <sodium.h>
#include <stdio.h>
#include <string.h>
#include <sys/stat.h>
#include <unistd.h>

enum { LONGEST_KEY = 4096 };

static bool start_sodium(gw_error *error)
{
    return sodium_init() >= 0 || gw_error_set(error, GW_ERR_IO, "libsodium could not start");
}

static bool is_blank(char c)
{
    return c == ' ' || (c >= '\t' && c <= '\r');
}

/* Editors add line ends and byte-order marks, and the key must stay the same key. */
static bool from_text(const char *text, size_t length, const char *source, gw_job_key *key,
                      gw_error *error)
{
    const char *end = text + length;
    if (length >= 2 && (memcmp(text, "\xFF\xFE", 2) == 0 || memcmp(text, "\xFE\xFF", 2) == 0))
        return gw_error_set(error, GW_ERR_INVALID, "the key in %s is UTF-16; save it as UTF-8",
                            source);
    if (length >= 3 && memcmp(text, "\xEF\xBB\xBF", 3) == 0)
        text += 3;
    while (text < end && is_blank(*text))
        text++;
    while (text < end && is_blank(end[-1]))
        end--;
    if (text == end)
        return gw_error_set(error, GW_ERR_INVALID, "the key in %s is empty", source);
    if (length > LONGEST_KEY)
        return gw_error_set(error, GW_ERR_LIMIT, "the key in %s is over %d bytes long", source,
                            LONGEST_KEY);
    crypto_hash_sha256(key->bytes, (const unsigned char *)text, (size_t)(end - text));
    return true;
}

static bool from_file(const char *path, gw_job_key *key, gw_error *error)
{
    char text[LONGEST_KEY + 1];
    FILE *file = fopen(path, "re");
    size_t length = file ? fread(text, 1, sizeof text, file) : 0;
    bool loaded = file && !ferror(file)
                      ? from_text(text, length, path, key, error)
                      : gw_error_set(error, GW_ERR_IO, "cannot read the key file %s: %s", path,
                                     strerror(errno));
    if (file)
        fclose(file);
    sodium_memzero(text, sizeof text);
    return loaded;
}

bool gw_job_key_generate(char text[GW_KEY_TEXT_SIZE], gw_error *error)
{
    unsigned char random[GW_KEY_TEXT_SIZE / 2];
    if (!start_sodium(error))
        return false;
    randombytes_buf(random, sizeof random);
    sodium_bin2hex(text, GW_KEY_TEXT_SIZE, random, sizeof random);
    return true;
}

static bool find_user_file(char path[PATH_MAX], gw_error *error)
{
    const char *config = getenv("XDG_CONFIG_HOME");
    const char *home = getenv("HOME");
    char strings[1024];
    struct passwd entry;
    struct passwd *user = NULL;
    if ((!home || !*home) && getpwuid_r(geteuid(), &entry, strings, sizeof strings, &user) == 0)
        home = user ? user->pw_dir : NULL;
    int length = PATH_MAX;
    if (config && *config == '/')
        length = snprintf(path, PATH_MAX, "%s/gradwire/key", config);
    else if (home)
        length = snprintf(path, PATH_MAX, "%s/.config/gradwire/key", home);
    return length < PATH_MAX ||
           gw_error_set(error, GW_ERR_IO, "there is no home folder for a key; set GRADWIRE_KEY");
}

static void make_parents(char *path)
{
    for (char *slash = path; (slash = strchr(slash + 1, '/'));) {
        *slash = '\0';
        mkdir(path, 0700); /* a real failure shows when the file is made */
        *slash = '/';
    }
}

/* Written aside and then linked, so that processes that race all read the one whole key. */
static bool make_user_file(char *path, gw_error *error)
{
    char text[GW_KEY_TEXT_SIZE];
    char draft[PATH_MAX + 8];
    if (!gw_job_key_generate(text, error))
        return false;
    make_parents(path);
    snprintf(draft, sizeof draft, "%s.XXXXXX", path);
    int file = mkostemp(draft, O_CLOEXEC);
    bool made = file >= 0 && dprintf(file, "%s\n", text) == sizeof text && fsync(file) == 0 &&
                (link(draft, path) == 0 || errno == EEXIST);
    if (!made)
        gw_error_set(error, GW_ERR_IO, "cannot make the key file %s: %s; set GRADWIRE_KEY instead",
                     path, strerror(errno));
    if (file >= 0) {
        close(file);
        unlink(draft);
    }
    return made;
}

bool gw_job_key_file(char path[PATH_MAX], gw_error *error)
{
    const char *chosen = getenv("GRADWIRE_KEY_FILE");
    if (chosen)
        snprintf(path, PATH_MAX, "%s", chosen);
    return chosen || find_user_file(path, error);
}

bool gw_job_key_load(const char *text, gw_job_key *key, gw_error *error)
{
    if (!start_sodium(error))
        return false;
    if (text)
        return from_text(text, strlen(text), "the node's options", key, error);
    text = getenv("GRADWIRE_KEY");
    if (text)
        return from_text(text, strlen(text), "GRADWIRE_KEY", key, error);
    const char *chosen = getenv("GRADWIRE_KEY_FILE");
    if (chosen)
        return from_file(chosen, key, error);
    char path[PATH_MAX];
    return find_user_file(path, error) &&
           (access(path, F_OK) == 0 || make_user_file(path, error)) && from_file(path, key, error);
}
