#include "client/checkpoint/manifest.h"

#include "base/dict.h"
#include "base/text.h"
#include "io/formats/json.h"
#include "train/hyperparameters.h"
#include "train/parts.h"

#include <libdeflate.h>
#include <stdio.h>

#define CRC_FIELD "\"crc32\": \""
#define BLANK_CRC "00000000"

enum { CRC_DIGITS = sizeof BLANK_CRC - 1, LONGEST_NAME = 255 };

static const int64_t largest_file = INT64_C(1) << 37;

/* Of the text with zeros in place of the checksum. */
static uint32_t checksum(const char *text, size_t length, const char *digits)
{
    size_t before = (size_t)(digits - text);
    uint32_t crc = libdeflate_crc32(0, text, before);
    crc = libdeflate_crc32(crc, BLANK_CRC, CRC_DIGITS);
    return libdeflate_crc32(crc, digits + CRC_DIGITS, length - before - CRC_DIGITS);
}

const char *gw_manifest_print(gw_scope *scope, gw_args fields)
{
    char now[32];
    strftime(now, sizeof now, "%Y-%m-%dT%H:%M:%SZ",
             gmtime_r(&(time_t){time(NULL)}, &(struct tm){0}));
    gw_row all = {.scope = scope};
    gw_row_put(&all, "format", gw_int(scope, GW_CHECKPOINT_FORMAT));
    gw_row_put(&all, "crc32", gw_string(scope, BLANK_CRC));
    gw_row_put(&all, "written_by", gw_string(scope, "gradwire " GW_VERSION));
    gw_row_put(&all, "time", gw_string(scope, now));
    gw_row_put(&all, "base", gw_nil(scope));
    gw_row_extend(&all, fields);
    char *text = gw_json_write(scope, gw_map(scope, gw_row_args(&all)), true);
    char *digits = text ? strstr(text, CRC_FIELD) : NULL;
    if (!digits)
        return "";
    digits += strlen(CRC_FIELD);
    snprintf(digits, CRC_DIGITS + 1, "%08x", checksum(text, strlen(text), digits));
    digits[CRC_DIGITS] = '"';
    return text;
}

static bool to_crc(const char *digits, uint32_t *crc)
{
    char own[CRC_DIGITS + 1];
    gw_text_copy(own, sizeof own, digits);
    *crc = (uint32_t)strtoul(own, NULL, 16);
    return strspn(own, "0123456789abcdef") == CRC_DIGITS;
}

/* The format comes first, since a later one may check itself in another way. */
static void check_text(gw_scope *scope, const char *text, size_t length)
{
    char start[128];
    char format[20] = "";
    snprintf(start, sizeof start, "%.*s", (int)gw_smaller(length, sizeof start), text);
    if (sscanf(start, " { \"format\" : %18[0-9]", format) == 1 &&
        strtoll(format, NULL, 10) > GW_CHECKPOINT_FORMAT)
        gw_fail(scope, GW_ERR_INVALID,
                "it is of format %s, which needs a newer gradwire: this one reads up to %d", format,
                GW_CHECKPOINT_FORMAT);
    const char *field = strstr(start, CRC_FIELD);
    const char *digits = field ? field + strlen(CRC_FIELD) : "";
    uint32_t crc;
    if (!*format || !to_crc(digits, &crc))
        gw_fail(scope, GW_ERR_INVALID, "it is damaged, or no manifest of gradwire's");
    else if (checksum(text, length, text + (digits - start)) != crc)
        gw_fail(scope, GW_ERR_INVALID, "it is damaged: its checksum does not match");
}

bool gw_check_plain_name(gw_scope *scope, const char *name)
{
    size_t plain =
        strspn(name, "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_-.");
    if (!plain || name[plain] || plain > LONGEST_NAME || *name == '.')
        gw_fail(scope, GW_ERR_INVALID, "'%s' is not the name of something in the folder", name);
    return gw_ok(scope);
}

gw_saved_file gw_saved_file_from(gw_scope *scope, gw_value *entry)
{
    gw_saved_file file = {entry, gw_as_string(scope, gw_get(scope, entry, "name")),
                          .size = (size_t)gw_int_in(scope, entry, "size", 0, largest_file)};
    gw_check_plain_name(scope, file.name);
    if (!to_crc(gw_as_string(scope, gw_get(scope, entry, "crc32")), &file.crc))
        gw_fail(scope, GW_ERR_INVALID, "the checksum of %s is malformed", file.name);
    return file;
}

static size_t count_pieces(const gw_terms *terms)
{
    return gw_is_table(terms) ? (size_t)terms->shards : gw_part_count(terms);
}

gw_saved_piece gw_saved_piece_from(gw_scope *scope, gw_value *entry, const gw_terms *terms)
{
    gw_saved_piece piece = {entry, .file = (size_t)gw_int_in(scope, entry, "file", 0, INT64_MAX)};
    piece.number = (size_t)gw_int_in(scope, entry, "number", 0, INT64_MAX);
    if (gw_is_table(terms)) {
        piece.rows = gw_int_in(scope, entry, "rows", 0, UINT32_MAX);
        piece.keys_length = gw_int_in(scope, entry, "keys_length", 0, GW_MAX_TENSOR_BYTES);
    }
    return piece;
}

static void read_pieces(gw_scope *scope, gw_saved_parameter *parameter, gw_args entries,
                        size_t files)
{
    size_t count = count_pieces(parameter->terms);
    if (entries.count != count)
        gw_fail(scope, GW_ERR_INVALID, "it has %zu pieces, and needs %zu", entries.count, count);
    parameter->pieces = gw_scope_allocate(scope, count, sizeof(gw_saved_piece));
    for (; parameter->piece_count < count && gw_ok(scope); parameter->piece_count++) {
        gw_saved_piece piece =
            gw_saved_piece_from(scope, entries.items[parameter->piece_count], parameter->terms);
        if (piece.number >= count || parameter->pieces[piece.number].entry || piece.file >= files)
            gw_fail(scope, GW_ERR_INVALID, "piece %zu is unknown, repeated or in no file",
                    piece.number);
        else
            parameter->pieces[piece.number] = piece;
        parameter->rows += piece.rows;
        parameter->keys_length += piece.keys_length;
    }
}

static gw_saved_parameter read_parameter(gw_scope *scope, gw_value *entry, size_t files)
{
    gw_saved_parameter parameter = {
        entry, .terms = gw_terms_from_stored(scope, gw_get(scope, entry, "terms"))};
    if (!parameter.terms)
        return parameter;
    parameter.steps = gw_int_in(scope, entry, "steps", 0, INT64_MAX / 2);
    parameter.optimizer = gw_get(scope, entry, "optimizer");
    parameter.first_optimizer = gw_get(scope, entry, "first_optimizer");
    gw_optimizer_options settings;
    if (gw_kind_of(parameter.optimizer) != GW_NIL &&
        gw_hyperparameters_from_map(scope, parameter.first_optimizer, &settings) &&
        gw_hyperparameters_from_map(scope, parameter.optimizer, &settings))
        gw_terms_allow(scope, parameter.terms, &settings);
    read_pieces(scope, &parameter, gw_list_in(scope, entry, "pieces"), files);
    gw_error_locate(&scope->error, "'%s'", parameter.terms->name);
    return parameter;
}

static void check_distinct(gw_scope *scope, gw_dict *seen, const char *name)
{
    if (gw_dict_get(seen, gw_text_key(name)))
        gw_fail(scope, GW_ERR_INVALID, "it has '%s' twice", name);
    else if (!gw_dict_put(seen, gw_text_key(name), seen))
        gw_scope_no_memory(scope);
}

static void read_lists(gw_scope *scope, gw_manifest *manifest)
{
    gw_args files = gw_list_in(scope, manifest->whole, "files");
    gw_args parameters = gw_list_in(scope, manifest->whole, "parameters");
    manifest->modules = gw_list_in(scope, manifest->whole, "modules");
    manifest->files = gw_scope_allocate(scope, files.count, sizeof(gw_saved_file));
    manifest->parameters = gw_scope_allocate(scope, parameters.count, sizeof(gw_saved_parameter));
    for (size_t i = 0; i < files.count && gw_ok(scope); i++)
        manifest->files[manifest->file_count++] = gw_saved_file_from(scope, files.items[i]);
    gw_dict seen = {0};
    for (size_t i = 0; i < parameters.count && gw_ok(scope); i++) {
        manifest->parameters[manifest->parameter_count++] =
            read_parameter(scope, parameters.items[i], files.count);
        if (gw_ok(scope) && manifest->parameters[i].terms)
            check_distinct(scope, &seen, manifest->parameters[i].terms->name);
    }
    gw_dict_clear(&seen, NULL);
    for (size_t i = 0; i < manifest->modules.count && gw_ok(scope); i++) {
        const char *name = gw_as_string(scope, gw_get(scope, manifest->modules.items[i], "name"));
        if (gw_text_check_name(name, GW_MAX_PARAMETER_NAME, "module", &scope->error))
            check_distinct(scope, &seen, name);
    }
    gw_dict_clear(&seen, NULL);
}

gw_manifest gw_manifest_parse(gw_scope *scope, const char *text, size_t length)
{
    check_text(scope, text, length);
    gw_manifest manifest = {.whole = gw_json_read(scope, text, length)};
    gw_int_in(scope, manifest.whole, "format", 1, GW_CHECKPOINT_FORMAT);
    if (gw_kind_of(gw_get(scope, manifest.whole, "base")) != GW_NIL)
        gw_fail(scope, GW_ERR_INVALID,
                "it is an increment on another checkpoint, which needs a newer gradwire");
    read_lists(scope, &manifest);
    if (scope->error.status == GW_ERR_NOT_FOUND) /* a key, and not the checkpoint */
        scope->error.status = GW_ERR_INVALID;
    return gw_ok(scope) ? manifest : (gw_manifest){0};
}
