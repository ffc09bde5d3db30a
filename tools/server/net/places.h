#pragma once

#include <functional>
#include <list>
#include <utility>

namespace kiln::server {

/// Limits how many clients one front end serves at once. The others wait in line. It is for one thread.
class Places {
 public:
  explicit Places(int count) : free_(count) {}

  /// A client's place, or its position in the line.
  class Ticket {
   public:
    /// Calls `enter`, perhaps at once, when it has a place.
    void queue(Places& places, std::function<void()> enter);
    /// Gives up the place or the position, if it has one.
    void leave();
    bool has_place() const { return has_place_; }

   private:
    friend Places;

    Places* places_ = nullptr;
    std::list<Ticket*>::iterator position_;
    std::function<void()> enter_;
    bool has_place_ = false;
  };

 private:
  void admit();

  int free_;
  std::list<Ticket*> line_;
};

}  // namespace kiln::server
