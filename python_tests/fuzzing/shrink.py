"""Makes a failing program as small and plain as it can."""

import re
from dataclasses import replace

VARIABLE = re.compile(r"\b[av]\d+\b")


def result_of(statement):
    return re.search(r"\b(v\d+) = ", statement)[1]


def pruned(program):
    """Without the inputs that nothing reads."""
    text = " ".join([*program.statements, *program.outputs, *(one.alias or "" for one in program.inputs)])
    used = set(VARIABLE.findall(text))
    return replace(program, inputs=tuple(one for one in program.inputs if one.name in used))


def simpler(program):
    if program.mode != "script":
        yield replace(program, mode="script")
    for position, statement in reversed(list(enumerate(program.statements))):
        name, before, after = (
            result_of(statement),
            program.statements[:position],
            program.statements[position + 1 :],
        )
        if after or program.outputs != (name,):
            yield replace(program, statements=(*before, statement), outputs=(name,))
        for operand in dict.fromkeys([*(one for one in VARIABLE.findall(statement) if one != name)]):
            statements, outputs = (
                tuple(re.sub(rf"\b{name}\b", operand, text) for text in texts)
                for texts in (after, program.outputs)
            )
            yield replace(program, statements=(*before, *statements), outputs=outputs)
    for position in range(len(program.outputs) if len(program.outputs) > 1 else 0):
        yield replace(program, outputs=program.outputs[:position] + program.outputs[position + 1 :])
    for one in program.inputs:
        values = "normal" if one.values == "special" else one.values
        for change in ({"layout": "dense"}, {"values": values}, {"frozen": False}):
            if (plainer := replace(one, **change)) != one:
                yield replace(
                    program, inputs=tuple(plainer if other is one else other for other in program.inputs)
                )


def shrink(program, fails):
    while smaller := next(
        (one for one in map(pruned, simpler(program)) if one.can_be_built() and fails(one)), None
    ):
        program = smaller
    return program
