#include "server/tablet/effects.h"

#include "server/building.h"
#include "server/mirror.h"
#include "server/table/table.h"

enum { KIND, ID, NUMBER, DETAILS };

static void open_part(gw_scope *scope, gw_tablet *tablet, gw_part *old, int64_t number,
                      gw_args details)
{
    gw_terms *terms = gw_terms_from_map(scope, gw_arg(scope, details, 0));
    gw_part_origin origin = {(size_t)number, gw_arg(scope, details, 1), gw_arg(scope, details, 2),
                             gw_arg(scope, details, 3)};
    gw_part *part = terms ? gw_part_build(scope, &tablet->registry, terms, &origin) : NULL;
    if (!part)
        return;
    if (old)
        gw_registry_discard(tablet->node, old, tablet->registry.all);
    gw_registry_add(scope, &tablet->registry, part);
}

static void note_deed(gw_scope *scope, gw_tablet *tablet, gw_args details)
{
    gw_deed deed = {(uint32_t)gw_int_arg(scope, details, 0, 1, UINT32_MAX),
                    gw_int_arg(scope, details, 1, 1, INT64_MAX),
                    gw_int_arg(scope, details, 2, 0, INT64_MAX),
                    gw_as_bool(scope, gw_arg(scope, details, 3))};
    if (gw_ok(scope) && !gw_writers_note(&tablet->writers, deed))
        gw_scope_no_memory(scope);
}

static void change_part(gw_scope *scope, gw_part *part, gw_effect kind, gw_args details)
{
    gw_value *first = gw_arg(scope, details, 0);
    if (!first)
        return;
    if (kind == GW_EFFECT_APPLY)
        gw_part_apply(scope, part, gw_part_check_form(scope, part, first));
    else if (kind == GW_EFFECT_LOOK)
        part->type->read(scope, part, first, GW_USING);
    else if (kind == GW_EFFECT_EQUIP)
        gw_part_equip_from(scope, part, first, true);
    else if (kind == GW_EFFECT_SET)
        gw_part_change(scope, part, gw_as_string(scope, first),
                       gw_as_float(scope, gw_arg(scope, details, 1)), false);
    else if (kind == GW_EFFECT_ASSIGN)
        gw_part_assign(scope, part, details);
    else if (kind == GW_EFFECT_SHARD)
        gw_table_replace_shard(scope, part, gw_as_int(scope, first), gw_arg(scope, details, 1));
    else
        gw_mirror_rounds(scope, part, kind, details);
}

static void bring_about(gw_scope *scope, gw_tablet *tablet, gw_args effect)
{
    gw_effect kind = (gw_effect)gw_int_arg(scope, effect, KIND, 0, GW_EFFECT_DEED);
    int64_t id = gw_int_arg(scope, effect, ID, 0, INT64_MAX);
    int64_t number = gw_int_arg(scope, effect, NUMBER, 0, INT64_MAX);
    if (!gw_ok(scope))
        return;
    gw_args details = {effect.count - DETAILS, effect.items + DETAILS};
    gw_part *part = gw_registry_look_for(scope, &tablet->registry, id, (size_t)number);
    if (kind == GW_EFFECT_DEED)
        note_deed(scope, tablet, details);
    else if (kind == GW_EFFECT_OPEN)
        open_part(scope, tablet, part, number, details);
    else if (kind == GW_EFFECT_DROP)
        gw_registry_drop(tablet->node, &tablet->registry, id);
    else if (part)
        change_part(scope, part, kind, details);
    else if (!gw_replica_is_learner(&tablet->replica)) /* which gets it later, as it is by then */
        gw_fail(scope, GW_ERR_NOT_FOUND, "a change is to a part that it lacks");
}

void gw_change_apply(gw_scope *scope, gw_tablet *tablet, gw_value *change)
{
    gw_args fields = gw_items(scope, change);
    int64_t lesson = gw_int_arg(scope, fields, 0, 0, UINT32_MAX);
    gw_args effects = gw_list_arg(scope, fields, 1);
    const gw_replica *replica = &tablet->replica;
    if (lesson && (!gw_replica_is_learner(replica) || lesson != replica->chain.learning_since))
        return;
    for (size_t i = 0; i < effects.count && gw_ok(scope); i++) {
        gw_scope one;
        gw_scope_init_child(&one, scope);
        bring_about(&one, tablet, gw_list_arg(&one, effects, i));
        gw_scope_leave_child(&one, scope, NULL);
    }
}
