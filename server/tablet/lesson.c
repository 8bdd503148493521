#include "server/tablet/lesson.h"

#include "server/building.h"

/* Updates wait behind what is on its way. */
enum { BYTES_AT_ONCE = 1 << 20 };

static void end(gw_lesson *lesson)
{
    gw_scope_clear(&lesson->scope);
    *lesson = (gw_lesson){0};
}

static void note_writers(gw_tablet *tablet)
{
    gw_scope *notes = &tablet->journal.scope;
    gw_dict_walk walk = {.dict = &tablet->writers};
    for (gw_dict_entry *entry; (entry = gw_dict_next(&walk));) {
        const gw_writer_record *record = entry->value;
        uint32_t writer;
        memcpy(&writer, entry->key, sizeof writer);
        for (size_t i = 0; i <= record->succeeded.count; i++) {
            bool is_last = i == record->succeeded.count;
            gw_journal_note(
                &tablet->journal, GW_EFFECT_DEED, 0, 0,
                GW_ARGS(gw_int(notes, writer),
                        gw_int(notes, is_last ? record->last : record->succeeded.items[i]),
                        gw_int(notes, 0), gw_bool(notes, !is_last)));
        }
    }
}

static void begin(gw_tablet *tablet)
{
    gw_lesson *lesson = &tablet->lesson;
    gw_scope_init(&lesson->scope, NULL, NULL);
    lesson->parts = gw_registry_list(&lesson->scope, &tablet->registry, GW_OWN_PARTS);
    if (!gw_ok(&lesson->scope)) {
        end(lesson);
        return;
    }
    lesson->term = tablet->replica.chain.term;
    lesson->since = tablet->replica.chain.learning_since;
    note_writers(tablet);
}

/* Returns roughly its size. Without memory for a shard it gives SIZE_MAX, and stays at that one. */
static size_t note_piece(gw_lesson *lesson)
{
    gw_part *part = lesson->parts.items[lesson->part];
    size_t shards = gw_is_table(part->terms) && !part->is_deleted ? part->pieces : 0;
    size_t size = sizeof *part;
    gw_scope capturing;
    gw_scope_init(&capturing, NULL, NULL);
    if (shards && lesson->piece) {
        size_t index = lesson->piece - 1;
        gw_value *shard = part->type->capture(&capturing, part, index);
        size += part->type->weigh(part, index);
        if (shard)
            GW_NOTE(part, GW_EFFECT_SHARD, GW_ARGS(gw_int(notes, (int64_t)index), shard));
    } else if (!part->is_deleted) {
        size += shards ? 0 : part->type->weigh(part, 0);
        gw_part_note_whole(part);
    }
    gw_scope_clear(&capturing);
    if (!gw_ok(&capturing))
        return SIZE_MAX;
    if (lesson->piece++ >= shards) {
        lesson->part++;
        lesson->piece = 0;
    }
    return size;
}

static void send_more(gw_tablet *tablet)
{
    gw_lesson *lesson = &tablet->lesson;
    if (!lesson->since)
        begin(tablet);
    for (size_t bytes = 0; bytes < BYTES_AT_ONCE && lesson->part < lesson->parts.count;)
        bytes += gw_smaller(note_piece(lesson), BYTES_AT_ONCE);
    if (lesson->since && (tablet->journal.effects.count || lesson->part == lesson->parts.count))
        lesson->awaited = gw_tablet_commit(tablet, lesson->since);
}

bool gw_lesson_continue(gw_tablet *tablet, const gw_replica *seen)
{
    gw_lesson *lesson = &tablet->lesson;
    const gw_chain *chain = &seen->chain;
    if (lesson->since && (lesson->term != chain->term || lesson->since != chain->learning_since))
        end(lesson);
    if (!chain->learning_since || !gw_replica_is_primary(seen) || seen->acked < lesson->awaited)
        return false;
    if (lesson->since && lesson->part == lesson->parts.count)
        return true;
    if (gw_journal_enter(&tablet->journal)) {
        if (tablet->replica.chain.epoch == chain->epoch)
            send_more(tablet);
        gw_journal_leave(&tablet->journal);
    }
    return false;
}
