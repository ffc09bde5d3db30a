#include "kiln/server/grpc/library_log.h"

#include <grpcpp/version_info.h>

// From 1.65 on, gRPC logs through Abseil.
#if GRPC_CPP_VERSION_MINOR >= 65
#include <absl/log/globals.h>
#include <absl/log/initialize.h>
#include <absl/log/log_sink_registry.h>
#else
#include <grpc/support/log.h>
#endif

namespace kiln::server {
namespace {

Log* library_log = nullptr;

void write(std::string_view message) { library_log->write(Level::warning, "grpc", {{"message", message}}); }

}  // namespace

void log_library_messages(Log& log) {
  library_log = &log;
#if GRPC_CPP_VERSION_MINOR >= 65
  static struct : absl::LogSink {
    void Send(const absl::LogEntry& entry) override { write(entry.text_message()); }
  } sink;
  absl::InitializeLog();
  absl::SetStderrThreshold(absl::LogSeverityAtLeast::kInfinity);
  absl::SetMinLogLevel(absl::LogSeverityAtLeast::kError);
  absl::AddLogSink(&sink);
#else
  gpr_set_log_function([](gpr_log_func_args* line) { write(line->message); });
#endif
}

}  // namespace kiln::server
