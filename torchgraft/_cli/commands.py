"""What each command does. Each returns the exit status."""

import json
import os
import sys
from argparse import Namespace
from collections.abc import Iterator
from contextlib import contextmanager, redirect_stdout
from pathlib import Path
from typing import Any

import torch
from rich.console import Console
from rich.progress import BarColumn, Progress, SpinnerColumn, TextColumn, TimeElapsedColumn

import torchgraft
from torchgraft._cli.demo import run_demo
from torchgraft._cli.inputs import make_calls, paths_of, require_gradients
from torchgraft._cli.model_file import load_model, optimized_for_inference
from torchgraft._cli.output_files import check_output, report_stream, writing
from torchgraft._core import jit
from torchgraft._core.errors import message_of
from torchgraft._patterns.models import find_modules, looks_like_a_call, rewrite_module
from torchgraft._tools.gradients import requiring_gradients
from torchgraft._tools.messages import schema_of
from torchgraft._tools.report import Report, pluralize, printable
from torchgraft._tools.timing import using_threads

SAME, DIFFERENT = 0, 1
PATH_HINT = "This was read as a module path. To find an operator, give its arguments, as in 'relu(x)'."
PATTERN_HINT = "An argument that is left out matches only its default, and _ matches any value."


def demo(_: Namespace) -> int:
    run_demo()
    return SAME


def info(args: Namespace) -> int:
    _show(torchgraft.info(), args)
    return SAME


def bench(args: Namespace) -> int:
    model, inputs, options = _model_and_inputs(args)
    with redirect_stdout(sys.stderr), _progress() as progress:
        task = progress.add_task("", total=1)
        result = torchgraft.bench(
            model,
            *inputs,
            **options,
            threads=args.threads,
            seconds=args.seconds,
            progress=lambda form, done: progress.update(task, description=form, completed=done, refresh=True),
        )
    _show(result, args)
    return DIFFERENT if any(one.difference for one in result.comparisons) else SAME


def explain(args: Namespace) -> int:
    if args.html:
        check_output(args.html, [*_files_read(args), *paths_of(args.input)])
    model, inputs, options = _model_and_inputs(args)
    with (
        _status("compiling and timing"),
        using_threads(args.threads),
        torch.set_grad_enabled(bool(requiring_gradients(inputs))),
    ):
        result = torchgraft.explain(model, *inputs, **options, show=args.show)
    with redirect_stdout(report_stream(args.html)):
        _show(result, args)
    if args.html:
        page = result.to_html().encode(errors="backslashreplace")
        with writing(args.html) as file:
            file.write(page)
        print(printable(f"\nWrote {args.html}"), file=sys.stderr)
    return SAME


def verify(args: Namespace) -> int:
    model, inputs, options = _model_and_inputs(args)
    with _status("comparing"), using_threads(args.threads):
        result = torchgraft.verify(
            model, *inputs, **options, variations=args.variations, rtol=args.rtol, atol=args.atol
        )
    _show(result, args)
    return SAME if result else DIFFERENT


def find(args: Namespace) -> int:
    model, _ = _load(args)
    if args.method:
        schema_of(model, args.method)
    is_path = args.path or not looks_like_a_call(args.pattern)
    try:
        pattern = args.pattern if is_path else torchgraft.pattern.parse(args.pattern)
    except ValueError as error:
        raise ValueError(f"{error}. If this is a regular expression for a module path, add --path") from error
    searched = model._c._get_method(args.method) if args.method else model
    matches = find_modules(searched, args.pattern) if is_path else torchgraft.find(searched, pattern)
    if args.json:
        print(json.dumps({"matches": [_as_json(match) for match in matches]}, indent=2))
    else:
        for match in matches:
            print(printable(repr(match)))
        print(f"{len(matches):,} {'match' if len(matches) == 1 else 'matches'}")
        if not matches:
            print(PATH_HINT if is_path else PATTERN_HINT)
    return SAME


def rewrite(args: Namespace) -> int:
    check_output(args.output, [*_files_read(args), *args.rules])
    rules = [rule for path in args.rules for rule in torchgraft.load_rules(path)]
    if not rules:
        raise ValueError(f"there is no rule in {', '.join(map(str, args.rules))}, so nothing was written")
    model, extra_files = _load(args)
    result, counts = rewrite_module(model, rules)
    fired = {rule.name: counts.get(rule.name, 0) for rule in rules}
    misses = {
        rule.name: str(miss)
        for rule in rules
        if not fired[rule.name] and (miss := torchgraft.why_not(model, rule))
    }
    with redirect_stdout(report_stream(args.output)):
        with writing(args.output) as file:  # Given a path, PyTorch aborts the process when a write fails.
            jit.save(result, file, _extra_files=extra_files)
        if args.json:
            print(json.dumps({"output": str(args.output), "rewrites": fired, "why_not": misses}, indent=2))
        else:
            for name, count in fired.items():
                print(printable(misses.get(name) or f"rule '{name}': {pluralize(count, 'rewrite')}"))
            print(printable(f"Wrote {args.output}"))
    return SAME


def _files_read(args: Namespace) -> list[str | Path]:
    """The files that every command with a model reads."""
    return [args.model, *args.library, *os.environ.get("TORCHGRAFT_RULES", "").split(":")]


def _load(args: Namespace) -> tuple[torch.jit.ScriptModule, dict[str, bytes]]:
    for library in args.library:
        try:
            torch.ops.load_library(library)
        except OSError as error:
            reason = message_of(error.__cause__ or error)
            raise ValueError(f"--library {library} cannot be loaded: {reason}") from error
    return load_model(args.model)


def _model_and_inputs(args: Namespace) -> tuple[torch.jit.ScriptModule, list[Any], dict[str, Any]]:
    """The model, the arguments of the first call, and the options that all tools take."""
    model, _ = _load(args)
    schema = schema_of(model, args.method)
    calls = make_calls(args.input, schema, args.seed)
    for inputs in calls:
        require_gradients(args.requires_grad, inputs, schema)
    if args.optimize_for_inference:
        model = optimized_for_inference(model, args.method)
    options = {"method": args.method, "grad": args.grad, "backward": args.backward}
    return model, calls[0], options | {"more_inputs": [tuple(one) for one in calls[1:]]}


def _show(report: Report, args: Namespace) -> None:
    if args.json:
        print(report.to_json())
    elif (console := Console()).is_terminal:
        console.print(report, crop=False)
    else:
        print(report)


def _as_json(match: torchgraft.Match) -> dict[str, object]:
    return {
        "path": match.path,
        "source": match.source,
        "nodes": [{"kind": node.kind(), "path": node.path, "source": node.source} for node in match.nodes],
        "captures": {
            name: list(map(repr, value)) if isinstance(value, list) else repr(value)
            for name, value in match.captures.items()
        },
    }


def _progress() -> Progress:
    """A progress bar that is redrawn only between rounds, since a refresh thread would disturb the timing."""
    console = Console(stderr=True)
    columns = SpinnerColumn(), TextColumn("timing {task.description}"), BarColumn(), TimeElapsedColumn()
    return Progress(
        *columns, console=console, transient=True, auto_refresh=False, disable=not console.is_terminal
    )


@contextmanager
def _status(text: str) -> Iterator[None]:
    """Shows a spinner, and sends what the model prints to standard error, away from the JSON."""
    with redirect_stdout(sys.stderr), Console(stderr=True).status(text, refresh_per_second=2):
        yield
