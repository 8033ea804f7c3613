// Send and Recv.
//
// Note [Messages]: the sender announces its tensor, the receiver answers with its own, and only if
// they match do the bytes follow. So a mismatch or a refusal reaches both. The three steps have
// tags of their own on the channel, and neither rank takes the group's lock.
//
// A device transport takes every rank of its group to set up. So a device tensor travels as a
// broadcast in a group of the two ranks alone, which they make at their first such message.
#pragma once

#include <exception>

#include "framework/distributed/group/announcement.h"

namespace paddle_lite::distributed {

// Stands for this rank's kSend or kRecv, which it cannot make because of `why`. The other rank's
// call throws that. This does not throw.
void RefuseMessage(const ProcessGroup& group, Operation operation, int other, int tag,
                   const std::exception& why);

}  // namespace paddle_lite::distributed
