"""Turns the --input options into the arguments of a call. Each is parsed by its parameter's type."""

import math
import os
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any

import torch

from torchgraft._cli.input_files import BadFile, path_of, read_file
from torchgraft._cli.sizes import Sizes
from torchgraft._tools.gradients import differentiable
from torchgraft._tools.messages import describe, signature

MAX_ELEMENTS = 2**31
CALLS_FOR_RANGES = 8
NAMED = re.compile(r"([^\W\d]\w*)(?:\.([^=]+))?=(.*)", re.DOTALL)
FORMS = "a shape such as 1x64, 1x16:int64:0..999 or 3x4:float64, or a .pt, .npy or .npz file"
NUMBER = r"[-+]?(?:\d+(?:\.\d+)?|\.\d+)(?:[eE][-+]?\d+)?"
DTYPES = {
    name: getattr(torch, name)
    for name in [
        "float32",
        "float64",
        "float16",
        "bfloat16",
        "int64",
        "int32",
        "int16",
        "int8",
        "uint8",
        "bool",
        "complex64",
        "complex128",
        "float",
        "double",
        "half",
        "long",
        "int",
    ]
}
BOOLEANS = {"true": True, "false": False, "1": True, "0": False}


@dataclass(frozen=True)
class Source:
    """Where the random values and sizes of one call come from."""

    generator: torch.Generator
    sizes: Sizes


def make_calls(texts: Sequence[str], schema: torch.FunctionSchema, seed: int) -> list[list[Any]]:
    """The arguments of one call, or of several if there is a range of sizes."""
    sizes = Sizes(seed, call=0)
    calls = [make_inputs(texts, schema, seed, sizes)]
    if sizes.chosen:
        calls += [make_inputs(texts, schema, seed, Sizes(seed, call)) for call in range(1, CALLS_FOR_RANGES)]
    return calls


def make_inputs(
    texts: Sequence[str], schema: torch.FunctionSchema, seed: int, sizes: Sizes | None = None
) -> list[Any]:
    """Raises ValueError, with the method's signature if they do not fit it."""
    parameters = schema.arguments[1:]
    source = Source(torch.Generator().manual_seed(seed), sizes or Sizes(seed, call=0))
    given: dict[str, Any] = {}
    for text in texts:
        try:
            given |= _read_option(text.strip(), parameters, given, source)
        except BadFile as error:
            raise ValueError(f"--input {text}: {error}") from error
        except ValueError as error:
            raise ValueError(f"--input {text}: {error}\n  the model takes {signature(schema)}") from error
    if missing := [one.name for one in parameters if one.name not in given and not one.has_default_value()]:
        raise ValueError(
            f"there is no --input for {', '.join(missing)}: the model takes {signature(schema)}\n"
            f"  give one for each parameter, in order: {FORMS}"
        )
    return [given.get(one.name, one.default_value) for one in parameters]


def paths_of(texts: Sequence[str]) -> list[str]:
    """The files that these options may read."""
    values = [named[3] for text in texts if (named := NAMED.fullmatch(text.strip()))]
    return [path for text in (*texts, *values) if (path := path_of(text))]


def require_gradients(names: Sequence[str], inputs: Sequence[Any], schema: torch.FunctionSchema) -> None:
    """Each name is that of a parameter, or NAME.KEY for an entry of a dict."""
    values = {one.name: value for one, value in zip(schema.arguments[1:], inputs, strict=True)}
    for name, value in list(values.items()):
        if isinstance(value, dict):
            values |= {f"{name}.{key}": item for key, item in value.items()}
    for name in names:
        if name not in values:
            raise ValueError(f"--requires-grad {name}: there is no such input, only: {', '.join(values)}")
        if not (tensors := differentiable(values[name])):
            raise ValueError(f"--requires-grad {name}: {describe(values[name])} has no floating-point tensor")
        for tensor in tensors:
            tensor.requires_grad_()


def _read_option(
    text: str, parameters: Sequence[torch.Argument], given: Mapping[str, Any], source: Source
) -> dict[str, Any]:
    """Values by the names of their parameters. NAME=VALUE sets that one, and any other text the next."""
    by_name = {one.name: one for one in parameters}
    free = [(one.name, one.type) for one in parameters if one.name not in given]
    named = NAMED.fullmatch(text)
    if named and not os.path.exists(path_of(text) or ""):
        name, key, value = named.groups()
        if name in by_name and key is not None:
            return {name: _with_entry(given.get(name), by_name[name], key, value, source)}
        if name in given:
            raise ValueError(f"{name} is given twice")
        if name in by_name:
            return _read(value, [(name, by_name[name].type)], source)
        if not free or not isinstance(_required(free[0][1]), torch.StringType):
            raise ValueError(
                f"there is no parameter '{name}'" + (", and no such file" if path_of(text) else "")
            )
    if not free:
        raise ValueError("it is one too many")
    return _read(text, free, source)


def _with_entry(
    entries: dict[Any, Any] | None, parameter: torch.Argument, key: str, text: str, source: Source
) -> dict[Any, Any]:
    kind = _required(parameter.type)
    if not isinstance(kind, torch.DictType):
        raise ValueError(f"{parameter.name} is no dict, so it has no '{key}'")
    key_kind, value_kind = kind.getKeyType(), kind.getValueType()
    parsed_key = key if isinstance(key_kind, torch.StringType) else _parse(key, key_kind, source)
    return {**(entries or {}), parsed_key: _read(text, [(key, value_kind)], source)[key]}


def _required(kind: Any) -> Any:  # noqa: ANN401
    return kind.getElementType() if isinstance(kind, torch.OptionalType) else kind


def _read(text: str, free: Sequence[tuple[str, Any]], source: Source) -> dict[str, Any]:
    """The value for the first of these names and types. A file may hold those of several."""
    name, kind = free[0]
    if isinstance(kind, torch.OptionalType) and text.lower() == "none":
        return {name: None}
    kind = _required(kind)
    if isinstance(kind, torch.StringType):
        return {name: text}
    if not path_of(text):
        return {name: _parse(text, kind, source)}

    value = read_file(text)
    if isinstance(kind, torch.DictType) and isinstance(value, dict):
        return {name: value}
    if isinstance(value, dict | list | tuple) and not value and not isinstance(kind, torch.ListType):
        raise ValueError("it holds no values")
    if isinstance(value, dict):
        if value.keys() <= dict(free).keys():
            return value
        if len(value) > 1 and list(value) != [f"arr_{i}" for i in range(len(value))]:
            raise ValueError(
                f"it holds {', '.join(map(str, value))}, not all of which are parameters that are left. "
                f"Pick one at a time, as in {text}:{next(iter(value))}"
            )
        value = list(value.values())
    if not isinstance(value, list | tuple):
        return {name: value}
    if isinstance(kind, torch.ListType | torch.TupleType):
        return {name: list(value) if isinstance(kind, torch.ListType) else tuple(value)}
    if len(value) > len(free):
        raise ValueError(f"it holds {len(value)} values, but only {len(free)} parameters are left")
    return dict(zip(dict(free), value, strict=False))


def _parse(text: str, kind: Any, source: Source) -> object:  # noqa: ANN401
    if isinstance(kind, torch.TensorType):
        return _random_tensor(text, source)
    if isinstance(kind, torch.ListType | torch.TupleType):
        return _parse_sequence(text, kind, source)
    if isinstance(kind, torch.DictType):
        raise ValueError("give a dict as a .pt or .npz file, or each entry as NAME.KEY=VALUE")
    if isinstance(kind, torch.IntType):
        text = source.sizes.fill(text)
    if isinstance(kind, torch.BoolType) and text.lower() in BOOLEANS:
        return BOOLEANS[text.lower()]
    if isinstance(kind, torch.IntType | torch.NumberType) and re.fullmatch(r"[-+]?\d{1,18}", text):
        return int(text)
    if isinstance(kind, torch.FloatType | torch.NumberType) and re.fullmatch(f"{NUMBER}|[-+]?inf|nan", text):
        return float(text)
    is_scalar = isinstance(kind, torch.BoolType | torch.IntType | torch.FloatType | torch.NumberType)
    raise ValueError(
        f"expected a value of type {kind.annotation_str}" + ("" if is_scalar else ", from a .pt file")
    )


def _parse_sequence(text: str, kind: Any, source: Source) -> object:  # noqa: ANN401
    """Tensors are separated by "+", since their shapes may have commas."""
    kinds = kind.containedTypes()
    separator = "+" if "Tensor" in kind.annotation_str else ","
    parts = [
        part.strip()
        for part in (text if separator == "+" else text.strip("[]()")).split(separator)
        if part.strip()
    ]
    if isinstance(kind, torch.ListType):
        return [_parse(part, kinds[0], source) for part in parts]
    if len(parts) != len(kinds):
        raise ValueError(f"expected {len(kinds)} values, separated by '{separator}'")
    return tuple(_parse(part, one, source) for part, one in zip(parts, kinds, strict=True))


def _random_tensor(text: str, source: Source) -> torch.Tensor:
    shape, *options = (part.strip() for part in text.lower().split(":"))
    bounds = re.fullmatch(rf"({NUMBER})\s*\.\.\s*({NUMBER})", options[-1]) if options else None
    names = [name.removeprefix("torch.") for name in (options[:-1] if bounds else options)]
    if len(names) > 1 or (names and names[0] not in DTYPES):
        raise ValueError(
            f"'{names[-1]}' is neither a range such as 0..999 nor, before that, a dtype: {', '.join(DTYPES)}"
        )
    sizes = _sizes(source.sizes.fill(shape))
    has_integer_bounds = bool(bounds) and not re.search(r"[.e]", bounds[1] + bounds[2])  # type: ignore[index]
    dtype = DTYPES[names[0]] if names else torch.int64 if has_integer_bounds else torch.float32
    is_integer = not (dtype.is_floating_point or dtype.is_complex)
    if bounds and is_integer and not has_integer_bounds:
        raise ValueError(f"the range of {names[0]} values must be of whole numbers")
    if bounds and float(bounds[1]) > float(bounds[2]):
        raise ValueError("the range is empty: its lower end comes first")
    try:
        if is_integer:
            low, high = (int(bounds[1]), int(bounds[2])) if bounds else (0, 1)
            return torch.randint(low, high + 1, sizes, dtype=dtype, generator=source.generator)
        if bounds:
            return torch.empty(sizes, dtype=dtype).uniform_(
                float(bounds[1]), float(bounds[2]), generator=source.generator
            )
        return torch.randn(sizes, dtype=dtype, generator=source.generator)
    except (RuntimeError, TypeError, OverflowError) as error:
        raise ValueError(f"no such {dtype} tensor can be made: {str(error).splitlines()[0]}") from error


def _sizes(shape: str) -> list[int]:
    if shape in ("()", "[]"):
        return []
    parts = re.split(r"\s*[x,\N{MULTIPLICATION SIGN}]\s*", shape.strip("[]() ").removesuffix(","))
    if not all(re.fullmatch(r"[0-9]+", part) for part in parts):
        raise ValueError(f"expected a tensor: {FORMS}")
    sizes = [int(part) for part in parts]
    if math.prod(max(size, 1) for size in sizes) > MAX_ELEMENTS:
        raise ValueError(f"a tensor may have at most {MAX_ELEMENTS:,} elements")
    return sizes
