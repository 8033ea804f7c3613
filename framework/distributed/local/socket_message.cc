#include "framework/distributed/local/socket_message.h"

#include <sys/socket.h>

#include <array>
#include <cerrno>
#include <cstring>

#include "platform/internal.h"

namespace paddle_lite::distributed {

int SendNow(const Descriptor& connection, std::string& message, int file) {
  iovec bytes = {message.data(), message.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr header = {.msg_iov = &bytes, .msg_iovlen = 1};
  if (file >= 0) {
    header.msg_control = control.data();
    header.msg_controllen = control.size();
    cmsghdr* rights = CMSG_FIRSTHDR(&header);
    rights->cmsg_len = CMSG_LEN(sizeof(int));
    rights->cmsg_level = SOL_SOCKET;
    rights->cmsg_type = SCM_RIGHTS;
    std::memcpy(CMSG_DATA(rights), &file, sizeof(int));
  }
  return sendmsg(connection.get(), &header, MSG_NOSIGNAL | MSG_DONTWAIT) < 0 ? errno : 0;
}

SocketMessage ReceiveNow(const Descriptor& connection) {
  SocketMessage message = {std::string(kLongestMessage, '\0')};
  iovec bytes = {message.bytes.data(), message.bytes.size()};
  alignas(cmsghdr) std::array<char, CMSG_SPACE(sizeof(int))> control = {};
  msghdr header = {.msg_iov = &bytes,
                   .msg_iovlen = 1,
                   .msg_control = control.data(),
                   .msg_controllen = control.size()};
  ssize_t size = recvmsg(connection.get(), &header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  // A reset is reported once, ahead of what was sent before it.
  if (size < 0 && errno == ECONNRESET)
    size = recvmsg(connection.get(), &header, MSG_CMSG_CLOEXEC | MSG_DONTWAIT);
  if (size <= 0) return {};
  if ((header.msg_flags & MSG_CTRUNC) != 0)
    FailWithErrno(EMFILE, "Cannot receive another rank's memory");
  message.bytes.resize(size);
  if (const cmsghdr* rights = CMSG_FIRSTHDR(&header)) {
    int file = -1;
    std::memcpy(&file, CMSG_DATA(rights), sizeof(int));
    message.file = Descriptor(file);
  }
  return message;
}

}  // namespace paddle_lite::distributed
