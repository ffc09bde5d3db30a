find_package(nlohmann_json REQUIRED)

kiln_tests(kiln_tools kiln_fixtures nlohmann_json::nlohmann_json)
