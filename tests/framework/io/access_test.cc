// Who may use a file after a save has replaced it.
#include <fcntl.h>
#include <grp.h>
#include <linux/posix_acl.h>
#include <linux/posix_acl_xattr.h>
#include <sys/stat.h>
#include <sys/wait.h>
#include <sys/xattr.h>
#include <unistd.h>

#include <array>

#include "tests/framework/io/files.h"

namespace paddle_lite::test {
namespace {

constexpr const char* kAcl = "system.posix_acl_access";
constexpr std::uint32_t kNoId = -1;

struct User {
  uid_t id;
  gid_t group;
};
constexpr User kOwner = {5001, 6001};
constexpr User kOwnersColleague = {5002, 6001};
constexpr User kGuest = {5003, 6002};
constexpr User kGuestsColleague = {5004, 6002};
constexpr User kReader = {5005, 6003};

std::string Acl(std::initializer_list<posix_acl_xattr_entry> entries) {
  return std::string("\2\0\0\0", 4)
      .append(reinterpret_cast<const char*>(entries.begin()),
              entries.size() * sizeof(posix_acl_xattr_entry));
}

// The guest may read and write, and the file's group nothing.
std::string GuestsAcl() {
  return Acl({{ACL_USER_OBJ, 6, kNoId},
              {ACL_USER, 6, kGuest.id},
              {ACL_GROUP_OBJ, 0, kNoId},
              {ACL_MASK, 6, kNoId},
              {ACL_OTHER, 0, kNoId}});
}

bool SetAttribute(const std::string& path, const char* name, const std::string& value) {
  return setxattr(path.c_str(), name, value.data(), value.size(), 0) == 0;
}

std::string Attribute(const std::string& path, const char* name) {
  std::array<char, 256> value = {};
  const ssize_t size = getxattr(path.c_str(), name, value.data(), value.size());
  return size < 0 ? "(none)" : std::string(value.data(), size);
}

// Whether `action` returns true in a process of that user's.
bool As(User user, const std::function<bool()>& action) {
  const pid_t child = fork();
  if (child == 0) {
    const bool became =
        setgroups(0, nullptr) == 0 && setgid(user.group) == 0 && setuid(user.id) == 0;
    _exit(became && action() ? 0 : 1);
  }
  int status = 1;
  waitpid(child, &status, 0);
  return status == 0;
}

class SavedAccess : public testing::Test {
 protected:
  void SetUp() override {
    if (!SetAttribute(folder_.Write("trial", ""), kAcl, GuestsAcl())) {
      GTEST_SKIP() << "this file system has no ACLs";
    }
  }

  struct stat Status() const {
    struct stat status = {};
    EXPECT_EQ(stat(path_.c_str(), &status), 0);
    return status;
  }

  // What the kernel lets each user do.
  std::string Rights() const {
    std::string rights;
    for (const User user : {kOwner, kOwnersColleague, kGuest, kGuestsColleague, kReader}) {
      rights += As(user, [&] { return access(path_.c_str(), R_OK) == 0; }) ? "r" : "-";
      rights += As(user, [&] { return access(path_.c_str(), W_OK) == 0; }) ? "w " : "- ";
    }
    return rights;
  }

  bool GiveToOwner() const {
    return chmod(folder_.path().c_str(), 0777) == 0 &&
           chown(path_.c_str(), kOwner.id, kOwner.group) == 0 &&
           As(kOwner, [&] { return access(path_.c_str(), F_OK) == 0; });
  }

  bool SaveAs(User user) const {
    const auto saves = [&] {
      EXPECT_NO_THROW(Save());
      return !HasFailure();
    };
    return As(user, saves) && ReadFile(path_) == Frame("{}      ");
  }
  void Save() const { SaveSafetensors(path_, {}); }

  const TempFolder folder_;
  const std::string path_ = folder_.Write("m", "old");
};

TEST_F(SavedAccess, KeepsTheAcl) {
  ASSERT_TRUE(SetAttribute(path_, kAcl, GuestsAcl()));
  Save();
  EXPECT_EQ(Attribute(path_, kAcl), GuestsAcl());
  EXPECT_EQ(Status().st_mode & 0777, 0660);
}

TEST_F(SavedAccess, KeepsOtherAttributes) {
  if (!SetAttribute(path_, "user.origin", "run 7")) GTEST_SKIP() << "there are no user attributes";
  ASSERT_TRUE(SetAttribute(path_, "user.empty", ""));
  Save();
  EXPECT_EQ(Attribute(path_, "user.origin"), "run 7");
  EXPECT_EQ(Attribute(path_, "user.empty"), "");
}

TEST_F(SavedAccess, OnlyANewFileTakesTheFoldersDefaultAcl) {
  ASSERT_EQ(chmod(path_.c_str(), 0640), 0);
  ASSERT_TRUE(SetAttribute(folder_.path(), "system.posix_acl_default", GuestsAcl()));
  Save();
  EXPECT_EQ(Attribute(path_, kAcl), "(none)");
  EXPECT_EQ(Status().st_mode & 0777, 0640);
  SaveSafetensors(path_ + "2", {});
  EXPECT_EQ(Attribute(path_ + "2", kAcl), GuestsAcl());
}

TEST_F(SavedAccess, RootKeepsTheOwnerAndTheGroup) {
  if (!GiveToOwner()) GTEST_SKIP() << "only root can act as other users";
  Save();
  EXPECT_EQ(Status().st_uid, kOwner.id);
  EXPECT_EQ(Status().st_gid, kOwner.group);
}

TEST_F(SavedAccess, IsTheSameAfterAGuestsSave) {
  if (!GiveToOwner()) GTEST_SKIP() << "only root can act as other users";
  ASSERT_TRUE(SetAttribute(path_, kAcl,
                           Acl({{ACL_USER_OBJ, 6, kNoId},
                                {ACL_USER, 6, kGuest.id},
                                {ACL_USER, 4, kReader.id},
                                {ACL_GROUP_OBJ, 4, kNoId},
                                {ACL_MASK, 6, kNoId},
                                {ACL_OTHER, 0, kNoId}})));
  ASSERT_EQ(Rights(), "rw r- rw -- r- ");
  for (const User user : {kGuest, kOwner}) {
    ASSERT_TRUE(SaveAs(user));
    EXPECT_EQ(Rights(), "rw r- rw -- r- ");
  }
}

TEST_F(SavedAccess, IsTheSameAfterASaveByAnOwnerOutsideTheGroup) {
  if (!GiveToOwner()) GTEST_SKIP() << "only root can act as other users";
  ASSERT_EQ(chown(path_.c_str(), kOwner.id, kGuest.group), 0);
  ASSERT_EQ(chmod(path_.c_str(), 0640), 0);
  ASSERT_EQ(Rights(), "rw -- r- r- -- ");
  ASSERT_TRUE(SaveAs(kOwner));
  EXPECT_EQ(Rights(), "rw -- r- r- -- ");
}

}  // namespace
}  // namespace paddle_lite::test
