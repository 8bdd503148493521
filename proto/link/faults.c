#include "proto/link/faults.h"

#include "base/dict.h"
#include "base/text.h"
#include "proto/wire/message.h"

#include <fnmatch.h>

enum { MOST_RULES = 32, LONGEST_DELAY_MS = 3600000 };

typedef struct rule {
    enum { DROP, DELAY, REPEAT, ACTION_COUNT } action;
    const char *pattern;
    int64_t left, percent, ms;
} rule;

typedef struct delayed {
    uint32_t to;
    int64_t ms_left;
    gw_packet packet; /* it holds the buffer */
} delayed;

struct gw_faults {
    rule rules[MOST_RULES];
    size_t rule_count;
    uint64_t draws;
    GW_ARRAY(delayed) held;
    char text[]; /* the patterns point into it */
};

static bool read_setting(const char *word, const char *name, int64_t most, int64_t *number)
{
    return strncmp(word, name, strlen(name)) == 0 &&
           gw_text_to_int(word + strlen(name), 1, most, number);
}

static bool read_rule(char *text, rule *read, gw_error *error)
{
    static const char *const actions[ACTION_COUNT] = {"drop", "delay", "repeat"};
    const char *blanks = " \t\r\n";
    const char *action = strtok_r(text, blanks, &text);
    *read = (rule){.pattern = strtok_r(NULL, blanks, &text), .left = INT64_MAX, .percent = 100};
    while (action && read->action < ACTION_COUNT && strcmp(action, actions[read->action]) != 0)
        read->action++;
    if (!action || read->action == ACTION_COUNT)
        return gw_error_set(error, GW_ERR_INVALID, "expected drop, delay or repeat, got '%s'",
                            action ? action : "");
    if (!read->pattern)
        return gw_error_set(error, GW_ERR_INVALID,
                            "say what to %s: a function's name, reply, tensor, ack or *", action);
    for (const char *word; (word = strtok_r(NULL, blanks, &text));) {
        if (!read_setting(word, "first=", INT64_MAX, &read->left) &&
            !read_setting(word, "percent=", 100, &read->percent) &&
            !read_setting(word, "ms=", LONGEST_DELAY_MS, &read->ms))
            return gw_error_set(error, GW_ERR_INVALID,
                                "expected first=N, percent=1..100 or ms=1..%d, got '%s'",
                                LONGEST_DELAY_MS, word);
    }
    return (read->action == DELAY) == (read->ms != 0) ||
           gw_error_set(error, GW_ERR_INVALID, "delay needs ms=N, and nothing else takes it");
}

gw_faults *gw_faults_parse(const char *rules, gw_error *error)
{
    gw_faults *faults = calloc(1, sizeof *faults + strlen(rules) + 1);
    if (!faults) {
        gw_error_no_memory(error);
        return NULL;
    }
    gw_text_copy(faults->text, strlen(rules) + 1, rules);
    char *rest = faults->text;
    for (char *text; error->status == GW_OK && (text = strtok_r(rest, ",", &rest));) {
        if (faults->rule_count == MOST_RULES)
            gw_error_set(error, GW_ERR_LIMIT, "there are at most %d rules", MOST_RULES);
        else
            read_rule(text, &faults->rules[faults->rule_count++], error);
    }
    if (error->status == GW_OK)
        return faults;
    gw_error_locate(error, "the faults '%s'", rules);
    free(faults);
    return NULL;
}

void gw_faults_destroy(gw_faults *faults)
{
    if (!faults)
        return;
    for (size_t i = 0; i < faults->held.count; i++)
        gw_object_release(faults->held.items[i].packet.buffer);
    GW_CLEAR(faults->held);
    free(faults);
}

static const char *label_of(const gw_packet *packet, gw_envelope *envelope)
{
    if (!gw_packet_is_numbered(packet->kind))
        return "ack";
    if (packet->kind != GW_PACKET_BODY || packet->bytes != packet->buffer->bytes)
        return "tensor";
    gw_peek_envelope(packet->buffer, envelope);
    return envelope->kind == GW_MESSAGE_REQUEST ? envelope->function : "reply";
}

static bool strikes(gw_faults *faults, rule *each, const char *label)
{
    if (!each->left || fnmatch(each->pattern, label, 0) != 0)
        return false;
    faults->draws = faults->draws * UINT64_C(6364136223846793005) + UINT64_C(1442695040888963407);
    bool is_struck = (int64_t)((faults->draws >> 33) % 100) < each->percent;
    each->left -= is_struck;
    return is_struck;
}

int gw_faults_decide(gw_faults *faults, uint32_t to, const gw_packet *packet)
{
    gw_envelope envelope;
    const char *label = label_of(packet, &envelope);
    for (rule *each = faults->rules; each < faults->rules + faults->rule_count; each++) {
        if (!strikes(faults, each, label))
            continue;
        /* One more tick, because the first comes at any time. */
        delayed late = {to, each->ms + GW_TICK_MS, *packet};
        late.packet.age_ms += (uint32_t)each->ms;
        if (each->action == DELAY && GW_PUSH(faults->held, late))
            gw_object_retain(packet->buffer);
        return each->action == REPEAT ? 2 : 0;
    }
    return 1;
}

void gw_faults_release(gw_faults *faults,
                       void (*send)(void *data, uint32_t to, const gw_packet *packet), void *data)
{
    size_t kept = 0;
    for (size_t i = 0; i < faults->held.count; i++) {
        delayed late = faults->held.items[i];
        late.ms_left -= GW_TICK_MS;
        if (late.ms_left > 0) {
            faults->held.items[kept++] = late;
        } else {
            send(data, late.to, &late.packet);
            gw_object_release(late.packet.buffer);
        }
    }
    faults->held.count = kept;
}
