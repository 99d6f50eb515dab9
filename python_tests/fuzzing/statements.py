"""Templates of whole statements that change state, or loop. RESULT is the name that each defines."""

PLACES = (
    "[0] [-1] [k] [...,0] [...,1:] [::2] [:k+1] [k:k+1] [None] [0,...,:2] .transpose(0,-1)[0] .view(-1)[1:]"
)
TARGETS = [
    "{x}",
    "{x}",
    "{x} * 2",
    "torch.zeros_like({x})",
    "{x}.transpose(0, -1).contiguous()",
    "{expression()}",
]
CHANGES = [
    "RESULTPLACE = {number()}",
    "RESULTPLACE = {x}PLACE * 2",
    "RESULTPLACE = RESULTPLACE.sin()",
    "RESULTPLACE = {y()}.sum()",
    "RESULTPLACE += {number()}",
    "RESULTPLACE *= {x}PLACE",
    "RESULTPLACE.copy_({y()})",
    "RESULTPLACE.relu_().add_(1)",
    "RESULTPLACE.index_add_(0, {index('(2,)')}, RESULTPLACE[:2] * 2)",
    "RESULT.index_copy_(0, {index('(1,)')}, {x}[:1] + 1)",
    "RESULT[{x} > 0] = {real()}",
    "seenRESULT = RESULTPLACE\nRESULT.mul_({y()})\nRESULT = seenRESULT{pick('', ' + 1')}",
]
WRITES = [
    f"RESULT = {target}\n{change.replace('PLACE', place)}"
    for target in TARGETS
    for change in CHANGES
    for place in PLACES.split()
]

SLOTS = [
    "box = Box({x})\nbox.tensor = {expression()}\nRESULT = box.tensor * 2\nbox.tensor = RESULT",
    "box = Box({x})\nother = {pick('box', 'Box(-' + x + ')')}\n"
    "box.tensor = {x} * 2\nRESULT = other.tensor + 1",
    "d = dict(a={x} * 2)\nd['b'] = {expression()}\nd['a'].add_(1)\nRESULT = d[{pick(repr('a'), repr('b'))}]",
    "d = dict(a={x})\nif {condition()}:\n    d['b'] = {x} + 1\nRESULT = d['b'] if 'b' in d else d['a'] * 2",
    "d = dict(a={x}.sin())\nif flag:\n    d['b'] = d['a']\nRESULT = d['b'].mul_(2)",
]

ROUNDS = (
    "for t in range({pick(x + '.size(0)', x + '.size(0)', '1, ' + x + '.size(0)', "
    "x + '.size(0) - 1, -1, -1', 'k', 70)}):"
)
FIRST = "h = {pick(x + '[0] * 2', x + '[0]', 'torch.zeros_like(' + x + '[0])')}"
NEXT = "    h = {inner('h')} * 0.5 + {x}[{pick('t', 't', 't - 1', 0)}]{pick('', '', ' * t')}"
LOOPS = [
    f"{FIRST}\n{ROUNDS}\n{NEXT}\nRESULT = h",
    f"{FIRST}\nparts = torch.jit.annotate(list[torch.Tensor], [])\n{ROUNDS}\n{NEXT}\n"
    "    {pick('parts.append(h)', 'parts.append(h > 0)', 'parts += [h * 2]')}\n"
    "RESULT = torch.{pick('stack', 'cat')}(parts, {pick(0, -1)})",
    f"{FIRST}\nRESULT = {{pick('torch.zeros_like(' + x + ')', x + ' * 2', x)}}\n{ROUNDS}\n{NEXT}\n"
    "    RESULT[t] = {pick('h', 'h.sum()')}",
    f"{FIRST}\npair = (h, h + 1)\nrows = {{x}}.unbind(0)\nfor t in range(len(rows)):\n"
    "    pair = (pair[1] * 0.5 + rows[t], pair[0].tanh())\nRESULT = pair[0]",
]

STATEMENTS_OF_STATE = [WRITES, WRITES, WRITES, SLOTS, LOOPS, LOOPS]
