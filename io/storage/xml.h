/* As much of XML as S3's answers need: the text of elements that have no attributes. */
#pragma once

#include "base/scope.h"

/* Where the text of the next such element starts, or NULL. `from` may be NULL. */
const char *gw_xml_find(const char *from, const char *tag);

/* The text that starts there, up to the next tag. The scope owns it. It is "" for NULL. */
const char *gw_xml_decode(gw_scope *scope, const char *start);

static inline const char *gw_xml_text(gw_scope *scope, const char *from, const char *tag)
{
    return gw_xml_decode(scope, gw_xml_find(from, tag));
}
