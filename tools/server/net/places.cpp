#include "kiln/server/net/places.h"

namespace kiln::server {

void Places::Ticket::queue(Places& places, std::function<void()> enter) {
  places_ = &places;
  enter_ = std::move(enter);
  position_ = places.line_.insert(places.line_.end(), this);
  places.admit();
}

void Places::Ticket::leave() {
  Places* places = std::exchange(places_, nullptr);
  if (!places) return;
  if (std::exchange(has_place_, false))
    ++places->free_;
  else
    places->line_.erase(position_);
  enter_ = nullptr;
  places->admit();
}

void Places::admit() {
  while (free_ > 0 && !line_.empty()) {
    Ticket& next = *line_.front();
    line_.pop_front();
    --free_;
    next.has_place_ = true;
    std::exchange(next.enter_, nullptr)();
  }
}

}  // namespace kiln::server
