#include "server/tablet/writers.h"

gw_precedent gw_writers_look_up(const gw_writers *writers, uint32_t writer, int64_t sequence)
{
    const gw_writer_record *record = gw_dict_get(writers, GW_KEY_OF(writer));
    if (!record || sequence > record->last)
        return GW_UNSEEN;
    GW_EACH_OF (const int64_t, each, record->succeeded) {
        if (*each == sequence)
            return GW_SUCCEEDED;
    }
    return GW_PASSED_OVER;
}

bool gw_writers_note(gw_writers *writers, gw_deed deed)
{
    gw_writer_record *record = gw_dict_get(writers, GW_KEY_OF(deed.writer));
    if (!record) {
        record = calloc(1, sizeof *record);
        if (!record || !gw_dict_put(writers, GW_KEY_OF(deed.writer), record)) {
            free(record);
            return false;
        }
    }
    for (size_t i = record->succeeded.count; i-- > 0;) {
        if (record->succeeded.items[i] < deed.floor)
            GW_REMOVE_AT(record->succeeded, i);
    }
    record->last = deed.sequence > record->last ? deed.sequence : record->last;
    return !deed.has_succeeded || GW_PUSH(record->succeeded, deed.sequence);
}

static void free_record(void *record)
{
    GW_CLEAR(((gw_writer_record *)record)->succeeded);
    free(record);
}

void gw_writers_clear(gw_writers *writers)
{
    gw_dict_clear(writers, free_record);
}
