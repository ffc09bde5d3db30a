// The answers to the calls that run no model, in the form of the REST calls. gRPC's have the same fields.
#pragma once

#include <string>

#include "kiln/server/service/catalogue.h"

namespace kiln::server {

json server_metadata();

/// `name` is the client's for the target. These throw a Refusal if the version has no such entry point.
json model_metadata(const std::string& name, const Target& target, const Version& version);
json model_config(const std::string& name, const Target& target, const Version& version,
                  const Settings& settings);

json model_statistics(const Statistics& statistics);

}  // namespace kiln::server
