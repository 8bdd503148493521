/* Values as JSON, for the command line. What JSON lacks is an object with a telling key:
 * {"tensor": [[1, 2], [3, 4]], "dtype": "f32"} both ways, and in output {"bytes": "00ff"},
 * {"reference": "server0"} and {"sparse": 10, "indices": ..., "values": ...}, where a table's
 * gradient has a height of -1. */
#pragma once

#include <gradwire/value.h>
#include <stdio.h>

gw_value *gw_value_from_json(gw_scope *scope, const char *text);

/* On one line, with no end. Numbers that are not finite become "nan", "inf" and "-inf". */
void gw_value_print_json(gw_scope *scope, gw_value *value, FILE *to);
