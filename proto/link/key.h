/* The job's key: where it comes from. */
#pragma once

#include "base/error.h"

#include <limits.h>

enum { GW_KEY_TEXT_SIZE = 65 };

/* The SHA-256 of the key's text. */
typedef struct gw_job_key {
    unsigned char bytes[32];
} gw_job_key;

/* From `text`, or if that is NULL from GRADWIRE_KEY, GRADWIRE_KEY_FILE, or the user's own key file,
 * which is made on first use. White space around a key does not count. */
bool gw_job_key_load(const char *text, gw_job_key *key, gw_error *error);

/* The file that it is read from when there is no GRADWIRE_KEY. */
bool gw_job_key_file(char path[PATH_MAX], gw_error *error);

/* A new random key, in hexadecimal. */
bool gw_job_key_generate(char text[GW_KEY_TEXT_SIZE], gw_error *error);
