/* The input is a manifest, which is given the right checksum so that the rest of it is reached. */
#include "client/checkpoint/files.h"
#include "io/formats/json.h"
#include "tests/fuzz/files.h"

#include <zlib.h>

static const char *signed_copy(gw_scope *scope, const char *bytes, size_t length)
{
    const char field[] = "\"crc32\": \"";
    char *text = gw_scope_allocate(scope, length + 1, 1);
    char *digits = strstr(memcpy(text, bytes, length), field);
    if (digits && strlen(digits += strlen(field)) >= 8) {
        memset(digits, '0', 8);
        memcpy(digits, gw_scope_print(scope, "%08lx", crc32_z(0, (Bytef *)text, length)), 8);
    }
    return text;
}

bool feed(const char *bytes, size_t length)
{
    gw_scope scope = {0};
    gw_manifest manifest = gw_manifest_parse(&scope, signed_copy(&scope, bytes, length), length);
    if (!gw_contents_by_file(&scope, &manifest))
        return conclude(&scope);
    for (size_t i = 0; i < manifest.file_count; i++)
        require(!strchr(manifest.files[i].name, '/') && *manifest.files[i].name != '.');
    const char *once = gw_json_write(&scope, manifest.whole, false);
    const char *twice =
        once ? gw_json_write(&scope, gw_json_read(&scope, once, strlen(once)), false) : NULL;
    require(twice && strcmp(once, twice) == 0);
    return conclude(&scope);
}

void make_seeds(seed_sink *add_seed)
{
    const char *text =
        "{\"format\": 1, \"crc32\": \"00000000\", \"base\": null, \"modules\": [{\"name\": \"m\"}],"
        "\"metadata\": {\"$map\": [{\"$float\": \"-inf\"}, {\"$tensor\": [\"u8\", [1], "
        "\"AQ==\"]}]},"
        "\"files\": [{\"name\": \"f\", \"size\": 1, \"crc32\": \"0123abcd\"}], \"parameters\": ["
        "{\"terms\": {\"name\": \"w\", \"shape\": [3], \"block\": 2}, \"steps\": 1,"
        "\"optimizer\": {\"learning_rate\": 0.5}, \"first_optimizer\": {},"
        "\"pieces\": [{\"number\": 1, \"file\": 0}, {\"number\": 0, \"file\": 0}]},"
        "{\"terms\": {\"name\": \"t\", \"shape\": [-1, 2], \"shards\": 1}, \"steps\": 0,"
        "\"optimizer\": null, \"first_optimizer\": null,"
        "\"pieces\": [{\"number\": 0, \"file\": 0, \"rows\": 1, \"keys_length\": 1}]}]}";
    add_seed(text, strlen(text));
}
