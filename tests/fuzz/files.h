/* What the fuzzers of file formats share. */
#pragma once

#include "io/formats/array.h"
#include "io/sink.h"
#include "tests/fuzz/target.h"

/* The scope owns it. Its bytes are the input's own, so that reading past them shows. */
gw_buffer *as_file(gw_scope *scope, const char *bytes, size_t length);

/* Reads it whole and by halves, which must agree. */
void read_every_way(gw_scope *scope, const gw_stored_array *array);

/* Clears the scope, and gives whether it was sound. */
bool conclude(gw_scope *scope);
