#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "kiln/server/service/repository.h"

namespace kiln::server {

/// What the server does, whatever the protocol. Any thread may call it, and none is ever kept waiting for a
/// model or a load. Each function sees to it that its call ends.
class Service {
 public:
  /// Loads the models.
  explicit Service(Environment& environment);

  /// For a method that runs a model. `read` gives the request and may throw.
  void run(const std::shared_ptr<Call>& call, const std::function<Request()>& read);
  /// For any other method. The metrics are answered as one JSON string.
  void tell(const std::shared_ptr<Call>& call, const Parameters& parameters);
  /// For a call that has failed before it got here, so that it counts for the model that it names.
  void refuse(Call& call, const Refusal& refusal) const;

  /// Has the repository scanned, unless that is under way.
  void poll();

 private:
  using Task = std::function<void()>;

  void submit(const Target& target, const std::shared_ptr<Call>& call, Request request);
  void tell_ready(const std::shared_ptr<Call>& call);
  void tell_about_model(const std::shared_ptr<Call>& call);
  json statistics(const Call& call) const;
  void control(const std::shared_ptr<Call>& call, const Parameters& parameters);

  /// Runs `then` at once, unless the file that the call asks for has to be loaded first.
  void after_loading(const std::shared_ptr<Model>& model, const std::shared_ptr<Call>& call, Task then);
  void on_loader(const std::shared_ptr<Call>& call, Task task);

  Environment& environment_;
  Catalogue catalogue_;
  Repository repository_;
  std::atomic<bool> is_scanning_ = false;
  ThreadPool loader_{1};
};

}  // namespace kiln::server
