/* Plain values and tensors as JSON, with no loss. What JSON lacks is an object with one key:
 *
 *     {"$float": "nan"}   also "inf" and "-inf"
 *     {"$bytes": BASE64}
 *     {"$map": [key, value, ...]}   if a key is no string, has a NUL, starts with "$" or repeats
 *     {"$tensor": [dtype, shape, BASE64]}
 */
#pragma once

#include "base/value.h"

/* Text that the scope owns, or NULL. A reference and a sparse tensor are errors. */
char *gw_json_write(gw_scope *scope, gw_value *value, bool is_indented);

gw_value *gw_json_read(gw_scope *scope, const char *text, size_t length);
