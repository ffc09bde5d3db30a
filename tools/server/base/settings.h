#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

namespace kiln::server {

/// What the command line says. command_line.cpp explains each. Times are in seconds.
struct Settings {
  std::vector<std::string> files;
  std::string repository;
  double poll = 1;
  bool allows_loading = false;

  std::string host = "127.0.0.1";
  int port = 8000;
  std::optional<int> grpc_port;
  int connections = 4096;
  double transfer_timeout = 0;
  double stop_timeout = 5;
  bool logs_calls = false;

  int contexts = 2;
  int threads = 0;
  int queue = 256;
  int most_joined = 64;
  int prompt_piece = 128;
  double timeout = 60;
  int sequences = 64;
  double sequence_timeout = 60;

  size_t most_request_bytes = 64 << 20;
  size_t most_run_bytes = 0;
  size_t most_memory_bytes = 0;
};

}  // namespace kiln::server
