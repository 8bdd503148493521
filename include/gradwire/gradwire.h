/* All of gradwire. common.h has the rules on ownership, threads and errors. */
#ifndef GRADWIRE_GRADWIRE_H
#define GRADWIRE_GRADWIRE_H

#include <gradwire/autograd.h>
#include <gradwire/call.h>
#include <gradwire/checkpoint.h>
#include <gradwire/common.h>
#include <gradwire/device.h>
#include <gradwire/engine.h>
#include <gradwire/error.h>
#include <gradwire/factories.h>
#include <gradwire/future.h>
#include <gradwire/group.h>
#include <gradwire/hooks.h>
#include <gradwire/io.h>
#include <gradwire/module.h>
#include <gradwire/monitor.h>
#include <gradwire/nn.h>
#include <gradwire/node.h>
#include <gradwire/object.h>
#include <gradwire/ops.h>
#include <gradwire/optimizer.h>
#include <gradwire/parameter.h>
#include <gradwire/peer.h>
#include <gradwire/reference.h>
#include <gradwire/scope.h>
#include <gradwire/table.h>
#include <gradwire/tensor.h>
#include <gradwire/trace.h>
#include <gradwire/value.h>
#include <gradwire/views.h>

#endif
