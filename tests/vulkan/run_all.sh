#!/bin/bash
# What `make test-gpu` runs, from the repository's root. The two halves run side by side.
set -euo pipefail
export KILN_VULKAN_VALIDATION=1

KILN_TARGET=vulkan .venv/bin/pytest --quiet tests/onnx/test_node_suite.py &
node_tests=$!
trap 'kill $node_tests 2> /dev/null || true' EXIT
KILN_SEED_COUNT=${KILN_SEED_COUNT:-8} build/tests/test_vulkan --gtest_brief=1
.venv/bin/pytest --quiet tests/vulkan/test_*.py tests/vulkan/every_level.py
wait $node_tests
