"""Gives pyproject.toml the dependencies of kiln-compiler."""

import os
from collections.abc import Mapping


def dynamic_metadata(_settings: Mapping[str, str], project: Mapping[str, str]) -> dict[str, list[str]]:
    runtime = [f"kiln-runtime=={project['version']}"] if os.environ.get("KILN_SEPARATE_RUNTIME") else []
    return {"dependencies": ["numpy>=1.26", *runtime]}
