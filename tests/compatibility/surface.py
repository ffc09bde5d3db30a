"""What programs and scripts can name, one thing to a line."""

import inspect
import re
import subprocess

import kiln
import kiln.onnx


def described(name, value):
    yield name
    if inspect.isclass(value):
        for member, inner in vars(value).items():
            if not member.startswith("_") or member == "__init__":
                yield from described(f"{name}.{member}", inner)
    elif inspect.isfunction(value):
        parameters = inspect.signature(value).parameters.values()
        for position, parameter in enumerate(parameters):
            if parameter.name != "self" and parameter.kind == parameter.POSITIONAL_OR_KEYWORD:
                yield f"{name} {position}:{parameter.name}"
            elif parameter.kind == parameter.KEYWORD_ONLY:
                yield f"{name} {parameter.name}"


def python_names():
    for module in (kiln, kiln.ops, kiln.optim, kiln.onnx):
        for name in module.__all__:
            yield from described(f"{module.__name__}.{name}", getattr(module, name))


def flags(programs):
    commands = [f"kiln {name}" for name in ("compile", "run", "bench", "inspect", "verify", "opt")]
    for command in [*commands, "kiln-run", "kiln-server"]:
        program, *arguments = command.split()
        text = subprocess.run(
            [programs / program, *arguments, "--help"], check=True, capture_output=True, text=True
        ).stdout
        yield from (
            f"{command.replace(' ', '.')} {flag}"
            for flag in re.findall(r"^ {2,10}(?:-\w, *)?(--[\w-]+)", text, re.M)
        )


def surface(programs):
    """Each function, class and command, with what it takes."""
    taken = {}
    for line in [*python_names(), *flags(programs)]:
        name, *words = line.split()
        taken.setdefault(name, []).extend(words)
    return taken
