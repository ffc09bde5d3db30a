#include "kiln/server/service/service.h"

#include <algorithm>
#include <utility>

#include "kiln/server/service/descriptions.h"
#include "kiln/server/service/metrics.h"

namespace kiln::server {
namespace {

void expect_serving(const Environment& environment) {
  if (environment.phase != Phase::serving) throw Refusal::stopping();
}

/// The loader takes C strings, so what follows a NUL would go unnoticed.
void expect_no_nul(const Request& request) {
  const auto has_nul = [](const auto& named) { return named.name.find('\0') != std::string::npos; };
  if (std::ranges::any_of(request.inputs, has_nul) || std::ranges::any_of(request.outputs, has_nul))
    throw Refusal("a name has a NUL in it");
}

}  // namespace

Service::Service(Environment& environment)
    : environment_(environment), catalogue_(environment), repository_(environment, catalogue_) {}

void Service::run(const std::shared_ptr<Call>& call, const std::function<Request()>& read) try {
  // A std::function must be able to copy what it holds.
  const auto request = std::make_shared<Request>(read());
  call->id = request->id;
  expect_no_nul(*request);
  const Target target = catalogue_.at(call->model);
  after_loading(target.model, call, [=, this] { submit(target, call, std::move(*request)); });
} catch (const std::exception&) {
  refuse(*call, Refusal::current());
}

void Service::submit(const Target& target, const std::shared_ptr<Call>& call, Request request) {
  Job job(environment_, call, std::move(request), target.entry);
  try {
    job.assign_to(target.model->version(call->version));
  } catch (const Refusal& refusal) {
    job.why_no_version = refusal;
  }
  if (call->method == Method::infer && !(job.version && job.version->generates_as(target.entry)))
    return target.model->scheduler.submit(std::move(job));
  if (!target.entry.empty() && target.entry != LanguageModel::entry_name)
    throw Refusal("generation chooses its own entry points, so name the model alone");
  target.model->generator.submit(std::move(job));
}

void Service::refuse(Call& call, const Refusal& refusal) const {
  if (const auto model = catalogue_.find(call.model).model;
      model && runs_model(call.method) && !call.statistics)
    if (const auto file = model->file_for(call.version))
      if (const auto version = file->state().version) call.statistics = version->statistics();
  call.refuse(refusal);
}

void Service::tell(const std::shared_ptr<Call>& call, const Parameters& parameters) try {
  switch (call->method) {
    case Method::live: return call->answer(json{{"live", true}});
    case Method::ready: return tell_ready(call);
    case Method::metrics:
      return environment_.helpers.post(
          [=, this] { call->attempt([&] { call->answer(metrics_text(environment_, catalogue_)); }); });
    case Method::server_metadata: return call->answer(server_metadata());
    case Method::model_ready:
    case Method::model_metadata:
    case Method::model_config: return tell_about_model(call);
    case Method::statistics: return call->answer(statistics(*call));
    case Method::index:
      return on_loader(call, [=, this, only_ready = parameters.flag("ready")] {
        call->answer(repository_.index(only_ready));
      });
    case Method::load:
    case Method::unload: return control(call, parameters);
    case Method::unknown:
    case Method::infer:
    case Method::generate:
    case Method::generate_stream: throw std::logic_error("that call has no description");
  }
} catch (const std::exception&) {
  call->refuse(Refusal::current());
}

/// A model that has never loaded does not count. Otherwise one bad file in a shared repository would take
/// every server out of service.
void Service::tell_ready(const std::shared_ptr<Call>& call) {
  expect_serving(environment_);
  std::vector<std::shared_ptr<VersionFile>> lost;
  bool may_load = false;
  for (const auto& model : catalogue_.all()) {
    const std::shared_ptr<VersionFile> file = model->file_for("");
    if (!file || !file->state().was_ever_loaded) continue;
    const bool has_changed = file->has_changed();
    if (file->state().version) continue;
    lost.push_back(file);
    may_load = may_load || has_changed;
  }
  const auto answer = [=] {
    for (const auto& file : lost) {
      if (may_load) file->refresh();
      if (!file->state().version)
        throw Refusal("a model's file has been overwritten, and does not load", Status::unavailable);
    }
    call->answer(json{{"ready", true}});
  };
  may_load ? on_loader(call, answer) : answer();
}

void Service::tell_about_model(const std::shared_ptr<Call>& call) {
  const Target target = catalogue_.at(call->model);
  const auto answer = [=, this] {
    const std::shared_ptr<Version> version = target.model->version(call->version);
    if (call->method == Method::model_config)
      return call->answer(model_config(call->model, target, *version, environment_.settings));
    json metadata = model_metadata(call->model, target, *version);
    if (call->method == Method::model_metadata) return call->answer(std::move(metadata));
    expect_serving(environment_);
    call->answer(json{{"name", call->model}, {"ready", true}});
  };
  // A probe does not wait for a replacement to load, as long as the version that it replaces still serves.
  const std::shared_ptr<VersionFile> file = target.model->file_for("");
  if (is_probe(call->method) && call->version.empty() && file &&
      (!file->has_changed() || file->state().version))
    return answer();
  after_loading(target.model, call, answer);
}

json Service::statistics(const Call& call) const {
  json list = json::array();
  for (const auto& model :
       call.model.empty() ? catalogue_.all() : std::vector{catalogue_.at(call.model).model})
    for (const auto& version :
         call.version.empty() ? model->versions_in_service() : std::vector{model->version(call.version)})
      list.push_back(model_statistics(*version->statistics()));
  return {{"model_stats", list}};
}

void Service::control(const std::shared_ptr<Call>& call, const Parameters& parameters) {
  if (!environment_.settings.allows_loading)
    throw Refusal(
        "models are loaded and unloaded on request only if the server is started with --allow-loading",
        Status::forbidden);
  const bool loads = call->method == Method::load;
  // No model depends on another. A load takes no file and no configuration from its client.
  loads ? parameters.expect_only({}) : parameters.expect_only({"unload_dependents"});
  on_loader(call, [=, this] {
    loads ? repository_.load(call->model) : repository_.unload(call->model);
    call->answer(json::object());
  });
}

void Service::poll() {
  if (is_scanning_.exchange(true)) return;
  loader_.post([this] {
    repository_.scan();
    is_scanning_ = false;
  });
}

void Service::after_loading(const std::shared_ptr<Model>& model, const std::shared_ptr<Call>& call,
                            Task then) {
  const std::shared_ptr<VersionFile> file = model->file_for(call->version);
  if (model->calls_behind_load == 0 && !(file && file->has_changed())) return then();
  ++model->calls_behind_load;
  on_loader(call, [file, then = std::move(then)] {
    if (file) file->refresh();
    then();
  });
  loader_.post([model] { --model->calls_behind_load; });
}

void Service::on_loader(const std::shared_ptr<Call>& call, Task task) {
  loader_.post([this, call, task = std::move(task)] {
    try {
      task();
    } catch (const std::exception&) {
      refuse(*call, Refusal::current());
    }
  });
}

}  // namespace kiln::server
