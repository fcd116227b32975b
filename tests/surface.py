"""The public signatures and flags, as data. `PYTHONPATH=. python tests/surface.py` prints a new record."""

import inspect
import json

import click

import evaluator.cli
import pan24.cli
import spanscore
import uspppm.cli


def _callables():
    for package in (spanscore, evaluator, pan24, uspppm):
        for name in package.__all__:
            if inspect.isfunction(value := getattr(package, name)):
                yield f"{package.__name__}.{name}", value
            for method in ("score", "detect", "rank") if name == "Model" else ():
                if hasattr(value, method):
                    yield f"{package.__name__}.Model.{method}", getattr(value, method)


def _parameters(function):
    """Each one's place, if it can be given by place, and its default, if it has one."""
    return {
        p.name: [None if p.kind is p.KEYWORD_ONLY else place, None if p.default is p.empty else repr(p.default)]
        for place, p in enumerate(inspect.signature(function).parameters.values())
    }


def _flags(command):
    """Each one's kind, and its default unless it is required."""
    found = {}
    for p in command.params:
        kind = "switch" if getattr(p, "is_flag", False) else "value"
        default = p.to_info_dict()["default"]
        for name in p.opts if isinstance(p, click.Option) else [f"argument {p.name}"]:
            found[name] = [kind, None if p.required else repr(default)]
    return found


def surface():
    commands = {"evaluate": evaluator.cli.main}
    for task in (pan24, uspppm):
        commands |= {f"{task.__name__} {name}": command for name, command in task.cli.main.commands.items()}
    return {name: _parameters(f) for name, f in _callables()} | {name: _flags(c) for name, c in commands.items()}


if __name__ == "__main__":
    print("{\n" + ",\n".join(f"{json.dumps(name)}: {json.dumps(own)}" for name, own in surface().items()) + "\n}")
