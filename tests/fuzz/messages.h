/* Messages, for the targets that reach the decoder. */
#pragma once

#include "proto/wire/parts.h"

/* Decodes it as a node would. What is accepted must be sendable again, and come back the same. */
bool check_message(const gw_parts *message);

/* Between them they have every kind of envelope and of value. Only the last has a large tensor, of
 * LARGE_TENSOR_BYTES. The parts are the caller's. */
enum { SAMPLE_COUNT = 9, LARGE_TENSOR_BYTES = 8200 };
gw_parts sample_message(size_t index);
