#include "client/monitor/metrics.h"

#include <locale.h>
#include <stdio.h>

static void write_labels(gw_scope *scope, gw_args labels, FILE *to)
{
    for (size_t i = 0; i < labels.count; i += 2) {
        fprintf(to, "%c%s=\"", i ? ',' : '{', gw_string_arg(scope, labels, i));
        for (const char *at = gw_string_arg(scope, labels, i + 1); *at; at++) {
            if (strchr("\\\"\n", *at))
                fputc('\\', to);
            fputc(*at == '\n' ? 'n' : *at, to);
        }
        fputs(i + 2 < labels.count ? "\"" : "\"}", to);
    }
}

static void write_samples(gw_scope *scope, gw_args samples, FILE *to)
{
    const char *last_family = "";
    for (size_t i = 0; i < samples.count && gw_ok(scope); i++) {
        const gw_value *sample = samples.items[i];
        const char *family = gw_as_string(scope, gw_get(scope, sample, "family"));
        if (strcmp(family, last_family) != 0)
            fprintf(to, "# HELP %s %s\n# TYPE %s %s\n", family,
                    gw_as_string(scope, gw_get(scope, sample, "help")), family,
                    gw_as_string(scope, gw_get(scope, sample, "type")));
        last_family = family;
        fputs(gw_as_string(scope, gw_get(scope, sample, "name")), to);
        write_labels(scope, gw_items(scope, gw_get(scope, sample, "labels")), to);
        fprintf(to, " %.15g\n", gw_as_float(scope, gw_get(scope, sample, "value")));
    }
}

const char *gw_metrics_as_text(gw_scope *scope, gw_value *samples)
{
    char *text = NULL;
    size_t length = 0;
    locale_t plain = newlocale(LC_ALL_MASK, "C", NULL); /* the program's may have decimal commas */
    FILE *to = plain ? open_memstream(&text, &length) : NULL;
    if (to) {
        locale_t before = uselocale(plain);
        write_samples(scope, gw_items(scope, samples), to);
        uselocale(before);
    }
    bool is_whole = to && !ferror(to);
    if ((to && fclose(to) != 0) || !is_whole)
        gw_scope_no_memory(scope);
    const char *kept = gw_ok(scope) ? gw_scope_print(scope, "%s", text) : "";
    free(text);
    if (plain)
        freelocale(plain);
    return kept;
}
