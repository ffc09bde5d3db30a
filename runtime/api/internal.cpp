#include "kiln/runtime/api/internal.h"

#include "kiln/runtime/api/handles.h"

namespace kiln::runtime {

LoadOptions to_load_options(const Options& options) { return *detail::to_c(options); }

Executable load_owned(std::vector<std::byte> bytes, LoadOptions options) {
  // The copy is aligned and on huge pages, as a mapped file would be.
  auto executable =
      std::make_shared<const loader::Executable>(loader::FileBytes::copy(bytes), std::move(options));
  return Executable(new kiln_executable{std::move(executable)});
}

void save(const Executable& executable, const std::string& path) { executable.get()->shared->save(path); }

const fb::Executable& description(const Executable& executable) {
  return executable.get()->shared->description();
}

const fb::Entry& description(const Context& context) { return context.get()->call().signature().description; }

std::span<const int64_t> expression_values(const Context& context) { return context.get()->call().values(); }

int thread_count(const Context& context) { return context.get()->thread_count(); }

void run_into(Context& context, loader::OutputRoom& room) {
  loader::Call& call = context.get()->call();
  const auto stop_lending = [](loader::Call* borrower) { borrower->set_output_room(nullptr); };
  const std::unique_ptr<loader::Call, decltype(stop_lending)> loan(&call);
  call.set_output_room(&room);
  context.run();
}

std::vector<StepTime> run_timed(Context& context) {
  size_t steps = 0;
  for (const auto& stage : context.get()->call().signature().route.stages)
    steps += stage.entry.steps()->size();
  std::vector<StepTime> times(steps);
  context.get()->run(times);
  return times;
}

Stream open_timed_stream(Context& context, const StreamOptions& options, size_t count) {
  const detail::Handle<kiln_options> timed = detail::to_c(options);
  timed->stream.timed_stages = count;
  return {detail::result_of<kiln_stream*>(kiln_stream_open, context.get(), timed.get()), context.entry()};
}

std::vector<StageTime> stage_times(const Stream& stream) { return stream.get()->stream->stage_times(); }

}  // namespace kiln::runtime
