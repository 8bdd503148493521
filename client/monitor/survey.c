#include "client/monitor/survey.h"

#include "proto/rpc/call.h"
#include "proto/rpc/status.h"
#include "train/messages.h"

enum { PATIENCE_MS = 2000 };

static gw_value *answer_of(gw_scope *scope, gw_future *call, const char **trouble)
{
    gw_scope waiting;
    gw_scope_init_child(&waiting, scope);
    waiting.spans = NULL;
    gw_value *answer = gw_wait(&waiting, call);
    if (!answer && !*trouble)
        *trouble = gw_scope_print(scope, "%s", waiting.error.text);
    answer = answer ? gw_keep_in(scope, answer) : NULL;
    gw_scope_clear(&waiting);
    return answer;
}

gw_survey gw_take_survey(gw_scope *scope, bool of_whole_job)
{
    gw_member_list living = gw_node_list_living(scope);
    gw_survey survey = {gw_scope_allocate(scope, living.count, sizeof(gw_node_report)), 0};
    gw_future **calls = gw_scope_allocate(scope, 2 * living.count, sizeof(gw_future *));
    if (!survey.items || !calls)
        return (gw_survey){0};
    gw_scope asking;
    gw_scope_init_unseen(&asking, scope->node);
    asking.has_deadline = true;
    asking.deadline = gw_deadline_after(PATIENCE_MS);
    for (size_t i = 0; i < living.count; i++) {
        const gw_member *member = living.items[i];
        if (of_whole_job ? gw_is_visitor(member) : member->id != scope->node->id)
            continue;
        gw_future **pair = &calls[2 * survey.count];
        pair[0] = gw_call_start(&asking, member->id, GW_STATUS, GW_NO_ARGS, GW_AS_CONTROL);
        pair[1] =
            gw_call_start(&asking, member->id, GW_PARAMETER_SURVEY, GW_NO_ARGS, GW_AS_CONTROL);
        survey.items[survey.count++].member = member;
    }
    gw_scope_fail_with(scope, &asking.error);
    for (size_t i = 0; i < survey.count && gw_ok(scope); i++) {
        gw_node_report *report = &survey.items[i];
        report->status = answer_of(scope, calls[2 * i], &report->trouble);
        gw_value *parameters = answer_of(scope, calls[2 * i + 1], &report->trouble);
        report->parameters =
            parameters && report->status ? gw_items(scope, parameters) : GW_NO_ARGS;
    }
    gw_scope_clear(&asking);
    return gw_ok(scope) ? survey : (gw_survey){0};
}
