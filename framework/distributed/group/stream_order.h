// The order of several groups' collectives on one device stream.
//
// Note [Stream order]: a collective's kernels hold up their stream until every rank's have run. If
// one rank queues A before B and another B before A, neither can start. That takes two threads: a
// thread's call ends only after every rank has begun it, which orders the calls of one thread.
//
// So once the ranks have agreed on a call, each takes a position in its stream's order, and queues
// its work when the calls before it have. A rank that begins a call while another group has one in
// progress on the stream says so in its announcement. Only then do the ranks compare their orders,
// before anything is queued. Of two calls in opposite orders, at least one finds that out.
#pragma once

#include "framework/distributed/group/group.h"

namespace paddle_lite::distributed {

// A step of a collective on a device. It agrees on `announcement`, gives the group its device
// transport, and calls `queue` when the calls before it have queued. If the ranks' orders differ,
// all throw instead.
void AgreeAndQueue(Group& group, Announcement announcement, const Stream& stream,
                   FunctionRef<void()> queue);

}  // namespace paddle_lite::distributed
