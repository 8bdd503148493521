#include "io/storage/xml.h"

#include <string.h>

const char *gw_xml_find(const char *from, const char *tag)
{
    size_t length = strlen(tag);
    for (; from && (from = strchr(from, '<')); from++) {
        if (strncmp(from + 1, tag, length) == 0 && from[length + 1] == '>')
            return from + length + 2;
    }
    return NULL;
}

/* Moves past the character, or the entity that stands for one. */
static char next_character(const char **at)
{
    static const char *const entities[] = {"&&amp;",  "<&lt;",   ">&gt;", "\"&quot;",
                                           "\"&#34;", "'&apos;", "'&#39;"};
    for (size_t i = 0; **at == '&' && i < GW_COUNT_OF(entities); i++) {
        const char *spelling = entities[i] + 1;
        size_t length = strlen(spelling);
        if (strncmp(*at, spelling, length) == 0) {
            *at += length;
            return entities[i][0];
        }
    }
    return *(*at)++;
}

const char *gw_xml_decode(gw_scope *scope, const char *start)
{
    char *text = start ? gw_scope_allocate(scope, strcspn(start, "<") + 1, 1) : NULL;
    for (char *at = text; at && *start && *start != '<';)
        *at++ = next_character(&start);
    return text ? text : "";
}
