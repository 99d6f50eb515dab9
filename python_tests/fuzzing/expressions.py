"""What a statement can compute. The parts in braces are Python, and call the methods of generate.Holes."""

from python_tests.fuzzing import vocabulary


def family(text):
    return [one.strip() for one in text.replace("\n", ";").split(";") if one.strip()]


def each(template, names):
    return [template.replace("NAME", name) for name in names.split()]


ACTIVATIONS = """gelu silu mish elu selu celu relu6 leaky_relu hardtanh hardsigmoid hardswish softplus logsigmoid
hardshrink softshrink"""

POINTWISE = [
    *vocabulary.templates(pointwise=True),
    *each("{x} NAME {y()}", "+ + - * * / & | ^"),
    *each("{x} NAME {number()}", "+ - * / // % < >= == !="),
    *each("F.NAME({x})", ACTIVATIONS),
    *family("""
    torch.rsub({x}, {number()}); torch.add({x}, {y()}, alpha={number()}); torch.sub({x}, {y()}, alpha={number()})
    torch.div({x}, {y()}, rounding_mode={pick("'floor'", "'trunc'")}); {x}.pow({pick(0, 1, 2, 3, 0.5, -0.5, -1, -2.0, 4, -3, 1.5, 7.0)})
    {x}.clamp({maybe(number())}, {number()}); {x}.clamp_min({number()}); {x}.clamp_max({y()}); {x}.clamp({y()}, {y()})
    torch.where({y()} > 0, {x}, {y()}); torch.where({x} > 0, {number()}, {y()}); {x}.masked_fill({y()} > 0, {number()})
    torch.addcmul({x}, {y()}, {y()}, value={number()}); torch.addcdiv({x}, {y()}, {y()})
    F.gelu({x}, approximate='tanh'); F.leaky_relu({x}, {real()}); F.elu({x}, {real()}); F.threshold({x}, {real()}, {real()})
    F.softplus({x}, 2.0, 5.0); F.hardtanh({x}, -0.5, 2.0); F.prelu({x}, {new("x.shape[1:2]")}); F.glu({x}, {dim()})
    {x}.to({dtype()}); {x}.to({dtype()}); {x}.type_as({y()}); {x}.clone(); {x}.contiguous(); {x}.contiguous(memory_format=torch.channels_last); {x}.tril({small()}); {x}.triu({small()})
    F.dropout({x}, 0.5, {pick(False, False, True)}); F.alpha_dropout({x}); torch.feature_dropout({x}, 0.5, False); F.feature_alpha_dropout({x})
    torch.broadcast_tensors({x}, {y()})[0] + 1; {x} + torch.rand({x}.shape)
    torch.where({x} > 0, {number()}, {number()}); torch.where({x} > 0, {x}, {number()}); torch.rsub({x}, {y()}, alpha={number()})
    torch.add({x}, {number()}, {number()}); {number()} - {x}; {number()} / {x}; {x} & {small()}; {x} | {small()}; torch.fmod({x}, {number()})
    torch.div({x}, {number()}, rounding_mode={pick("'floor'", "'trunc'", None)}); {x} <= {number()}; {x} * flag
    {x}.masked_fill({x} > 0, True); {x} == True; F.elu({x} * 1, 0.5, True); F.leaky_relu({x} * 1, {real()}, True)
    F.dropout({x} * 1, 0.5, False, True); torch._C._nn.elu({x}, {real()}, {real()}, {real()}); F.softplus({x}, {real()}, {real()})
    torch._C._nn.hardtanh({x}, {number()}, {number()}); F.celu({x}, {real()}); F.hardshrink({x}, {real()}); F.softshrink({x}, {real()})
    F.prelu({x}, {new("1,")}); {x}.to({y()}); {x}.to({dtype()}, copy=True); {x}.to('cpu', {dtype()}); {x}.float()
    {x}.to({dtype()}, memory_format=torch.channels_last); {x}.clone(memory_format=torch.contiguous_format)
    {x}.clamp({x}.size(0) - 3, {x}.size(-1)); {x}.tril({x}.size(-1) - {x}.size(-2)); {x} % {x}.size(-1)
    {x} * ({x}.size(0) % 3 - {x}.size(-1) // -2); {x} / {x}.size(-1) ** 0.5; torch.add({x}, {x}, alpha={x}.size(0) - 1)
    """),
]

VIEWS = family("""
    {x}.t(); {x}.transpose({dim()}, {dim()}); {x}.permute({order()}); {x}.unsqueeze({dim()}); {x}.squeeze(); {x}.squeeze({dim()})
    {x}.select({dim()}, {small()}); {x}[{small()}]; {x}[{small()}:]; {x}[..., :{small()}]; {x}[:, ::{size()}]
    {x}.narrow({dim()}, {small()}, {size()}); {x}.broadcast_to({y()}.shape); {x}.expand_as({y()}); {x}.unsqueeze(0).expand([{size()}] + list({x}.shape))
    {x}.reshape(-1); {x}.view(-1, {x}.size(-1)); {x}.reshape({x}.size(0), -1); {x}.reshape(-1, {size()}); {x}.flatten({dim()})
    {x}.unflatten({dim()}, [-1, {size()}]); {x}.view_as({y()}); {x}.reshape_as({y()}); {x}.detach()
    {x}.chunk({size()}, {dim()})[{pick(0, -1)}]; {x}.split({size()}, {dim()})[{pick(0, -1)}]; {x}.unbind({dim()})[{pick(0, -1)}]
    {x}[:{x}.size(0) // 2]; torch.split_with_sizes({x}, [1, {x}.size(0) - 1])[{pick(0, 1)}]
    {x}.squeeze({dims()}); {x}.flatten({dim()}, {dim()}); {x}[-{x}.size(-1):]; {x}[{x}.size(-1) - 2]
""")

WRITES = [
    *each("{x}.NAME_()", "relu sigmoid tanh neg abs zero"),
    *each("{x}.NAME_({y()})", "add sub mul div copy"),
    *each("{x}.NAME_({number()})", "add mul clamp_min fill"),
    *family(
        "{x}.masked_fill_({y()} > 0, {number()}); F.hardswish({x}, inplace=True); {x}[0].add_(1); {x}.unsqueeze_(0)"
    ),
    *each("{x}.clone().NAME_()", "square sign logical_not"),
    *each("{x}.clone().NAME_({y()})", "lt logical_and bitwise_and remainder floor_divide clamp_min"),
    *family("""
    ({x} * 1).clamp_({number()}, {number()}); {x}.clone().clamp_({y()}, None); {x}.clone().eq_({number()})
    {x}.clone().pow_({pick(0, 2, 0.5, 2.5, y())}); {x}.clone().lerp_({y()}, {real()}); {x}.clone().addcmul_({y()}, {y()})
    """),
]

REDUCTIONS = [
    *vocabulary.templates(pointwise=False),
    *each("{x}.NAME()", "sum mean max min any all var std"),
    *each("{x}.NAME({dims()}, keepdim={flag()})", "sum sum mean amax amin logsumexp"),
    *each("{x}.NAME({dim()})", "any all softmax softmax log_softmax"),
    *each("{x}.NAME({dim()}, {flag()})[0]", "max min"),
    *each("{x}.NAME({dims()}, {flag()}, {flag()})", "var std"),
    *each(
        "F.NAME_loss({x}, {new('x.shape')}, reduction={pick(*map(repr, ['none', 'mean', 'sum']))})",
        "mse l1 smooth_l1 huber",
    ),
    *family("""
    {x}.sum({dim()}, dtype={dtype()}); torch.linalg.vector_norm({x}, {pick(1, 2, "inf", "-inf")}, {dims()}); torch.norm({x}, 2, {dim()})
    F.layer_norm({x}, [{x}.size(-1)], {maybe(new("x.shape[-1:]"))}, {maybe(new("x.shape[-1:]"))})
    torch.rms_norm({x}, [{x}.size(-1)], {maybe(new("x.shape[-1:]"))}); F.instance_norm({x})
    F.group_norm({x}, {size()}, {maybe(finite("x.shape[1:2]"))}, {maybe(new("x.shape[1:2]"))})
    F.batch_norm({x}, {new("x.shape[1:2]")}, {new("x.shape[1:2]")}.abs(), {maybe(new("x.shape[1:2]"))}, {maybe(new("x.shape[1:2]"))})
    F.binary_cross_entropy_with_logits({x}, {new("x.shape")}.sigmoid(), {maybe(new("x.shape"))}, reduction='none', pos_weight={maybe(finite("x.shape[-1:]"))})
    F.huber_loss({x}, {new("x.shape")}, 'none', {pick(0.25, 3.0, "inf")}); F.smooth_l1_loss({x}, {new("x.shape")}, beta={pick(0.0, 0.25, "inf")})
    torch._softmax({x}, {dim()}, False); torch._log_softmax({x}, {dim()}, False)
    {x}.var({dims()}, correction={pick(0, 2, 0.5)}); {x}.softmax({dim()}, torch.float64); torch.frobenius_norm({x}, {dims()[:2]})
    F.layer_norm({x}, {x}.shape[-2:], {maybe(new("x.shape[-2:]"))}); F.instance_norm({x}, None, None, {finite("x.shape[1:2]")}, {new("x.shape[1:2]")})
    {x}.sum(None, True); torch.sum({x}, [], {flag()}); {x}.amax(); {x}.mean(None, {flag()})
    {x}.var(None, correction={pick(-1, 1, 0)}, keepdim={flag()}); {x}.std(False); {x}.sum(dtype={dtype()})
    torch.linalg.vector_norm({x}, {pick(1, 2, "inf")}, None, {flag()}); torch.norm({x}); torch.norm({x}, {pick(1, 2)}, {dims()}, True)
    {x}.log_softmax({dim()}, {dtype()}); {x}.any({dim()}, True); {x}.mean({dims()}, dtype={dtype()})
    F.instance_norm({x}, {new("x.shape[1:2]")}, {new("x.shape[1:2]")}.abs(), None, None, False)
    torch.rms_norm({x}, {x}.shape[-2:], None, 0.1); F.mse_loss({x}, {y()})
    F.binary_cross_entropy_with_logits({x}, {new("x.shape")}, {new("x.shape[-1:]")})
    """),
]

PRODUCTS = family("""
    F.linear({x}, {new("n, x.shape[-1]")}, {maybe(new("n,"))}); F.linear({x}, {new("n, x.shape[-1]")}, {new("n,")})
    {x} @ {new("x.shape[-1], n")}; {new("n, x.shape[-2]")} @ {x}; {x} @ {new("x.shape[-1:]")}; {x} @ {y()}.transpose(-1, -2)
    torch.mm({x}, {new("x.shape[1], n")}); torch.bmm({x}, {new("x.shape[0], x.shape[2], n")})
    torch.addmm({new("n,")}, {x}, {new("x.shape[1], n")}, beta={number()}, alpha={real()})
    torch.baddbmm({new("1, n")}, {x}, {new("x.shape[0], x.shape[2], n")}, beta={real()})
    torch.einsum('...i,ji->j...', [{x}, {new("n, x.shape[-1]")}]); torch.einsum('...ij,...kj', [{x}, {y()}])
    F.scaled_dot_product_attention({x}, {new("*x.shape[:-2], n, x.shape[-1]")}, {new("*x.shape[:-2], n, m")}, is_causal={flag()})
    F.scaled_dot_product_attention({x}, {x}, {x}, {new("x.shape[-2], x.shape[-2]")}{pick("", " > 0")})
    F.scaled_dot_product_attention({x}, {x}[:, :1], {x}[:, :1], scale={pick(0.3, 1.0)}, enable_gqa=True)
    torch._native_multi_head_attention({x}, {x}, {x}, {x}.size(2), {size()}, {several("3 * e, e", "3 * e,", "e, e", "e,")}, None, {flag()})[0]
    torch._transformer_encoder_layer_fwd({x}, {x}.size(2), {size()}, {several("3 * e, e", "3 * e,", "e, e", "e,")}, {flag()}, {flag()}, 1e-5, {several(*["e,"] * 4, "n, e", "n,", "e, n", "e,")})
    torch.gru_cell({x}, {new("x.shape[0], m")}, {new("3 * m, x.shape[1]")}, {new("3 * m, m")}, {maybe(new("3 * m,"))}, {maybe(new("3 * m,"))})
    torch.lstm_cell({x}, [{new("x.shape[0], m")}, {new("x.shape[0], m")}], {new("4 * m, x.shape[1]")}, {new("4 * m, m")}, {maybe(new("4 * m,"))})[{pick(0, 1)}]
    torch.einsum('ab,cd->dbac', [{x}, {y()}]); torch.einsum('bA,bc', [{x}, {y()}]); torch.einsum('...a,...a->', [{x}, {x}])
    torch.einsum('abc,abc->b', [{x}, {y()}]); torch.einsum('a...,...->...a', [{x}, {y()}]); torch.einsum('abc,d->a', [{x}, {new("n,")}])
    F.linear({x}, {new("x.shape[-1:]")}); F.linear({x}, {new("n, x.shape[-1]")}, {new("")}); {new("x.shape[-2:-1]")} @ {x}
    {new("m, 1, n, x.shape[-2]")} @ {x}; {new("1, n, x.shape[-2]")} @ {x}
    F.scaled_dot_product_attention({x}, {x}, {x}, {new("x.shape[0], 1, 1, x.shape[-2]")}{pick("", " > 0")})
    F.scaled_dot_product_attention({x}, {x}[:, ::2], {x}[:, ::2], enable_gqa=True); F.scaled_dot_product_attention({x}, {x}[:1], {x}[:1])
    torch._native_multi_head_attention({x}, {x} * 2, {x} + 1, {x}.size(2), {size()}, {several("3 * e, e", "3 * e,", "e, e", "e,")}, {new("x.shape[:2]")} > 1, True, {flag()}, {pick(0, 1)})[{pick(0, 1)}]
    torch._transformer_encoder_layer_fwd({x}, {x}.size(2), {size()}, {several("3 * e, e", "3 * e,", "e, e", "e,")}, {flag()}, {flag()}, 1e-5, {several(*["e,"] * 4, "n, e", "n,", "e, n", "e,")}, {new("x.shape[1], x.shape[1]")} > 1, {pick(0, 1)})
""")

WINDOWS = [
    *(
        template.replace("#", str(dims))
        for dims in (1, 1, 2, 2, 3)
        for template in family("""
        F.conv#d({x}, {finite("n, x.shape[1], *" + str(window(#)))}, {maybe(new("n,"))}, {window(#)}, {window(#, 0)}, {pick(1, 2)})
        F.conv#d({x}, {finite("x.shape[1], 1, *[m] * #")}, None, {size()}, {size() - 1}, 1, {x}.size(1))
        F.conv#d({x}, {finite("2 * n, x.shape[1] // 2, *[m] * #")}, None, 1, 'same', 1, 2)
        torch._convolution({x}, {finite("n, x.shape[1], *[m] * #")}, None, {window(#)}, {window(#, 0)}, [1] * #, False, [0] * #, 1, False, False, True, True)
        torch.max_pool#d({x}, {window(#)}, {window(#)}, {pick(0, 1)}, {pick(1, 2)}, {flag()})
        F.avg_pool#d({x}, {window(#)}, {window(#)}, {pick(0, 1)}, {flag()}, {flag()}); F.adaptive_avg_pool#d({x}, {window(#)})
        F.adaptive_max_pool#d({x}, {window(#)})
        F.conv_transpose#d({x}, {finite("x.shape[1], n, *" + str(window(#)))}, {maybe(new("n,"))}, {window(#)}, {window(#, 0)}, {pick(0, 0, 1)}, 1, {pick(1, 1, 2)})
        F.conv_transpose#d({x}, {finite("x.shape[1], m, *" + str(window(#)))}, None, {size()}, {pick(0, 1)}, 0, {x}.size(1))
        torch.convolution({x}, {finite("n, x.shape[1], *[m] * #")}, {maybe(new("n,"))}, {window(#)}, {window(#, 0)}, {window(#)}, False, [0] * #, 1)
        """)
    ),
    *family("""
    torch._C._nn.reflection_pad1d({x}, {window(2, 0)}); torch._C._nn.reflection_pad2d({x}, {window(4, 0)})
    torch._C._nn.replication_pad1d({x}, {window(2, 0)}); torch._C._nn.replication_pad2d({x}, {window(4, 0)})
    torch._C._nn.upsample_nearest1d({x}, {window(1, 2)}); torch._C._nn.upsample_nearest2d({x}, None, [1.5, 2.0])
    torch._C._nn.upsample_linear1d({x}, {window(1, 2)}, {flag()}); torch._C._nn.upsample_bilinear2d({x}, None, {flag()}, [2.0, 0.75])
    F.avg_pool2d({x}, {size()}, divisor_override={size()}); F.pad({x}, {window(4, 0)}, {pick("'reflect'", "'replicate'")})
    F.interpolate({x}, {window(2, 3)}, mode='bilinear', align_corners={flag()}); F.interpolate({x}, {size() * 3})
    F.pad({x}, [{size()}, {size() - 1}], {pick(*map(repr, ['reflect', 'replicate', 'circular']))})
    F.interpolate({x}, scale_factor={pick(2.0, 1.5, 0.5)}, mode={pick(*map(repr, ['nearest', 'linear', 'bilinear']))})
    F.conv2d({x}, {finite("2 * x.shape[1], 1, m, 5")}, None, 1, 'same', {size()}, {x}.size(1))
    F.conv1d({x}, {finite("3 * m, x.shape[1] // 3, 7")}, {new("3 * m,")}, {size()}, {pick(0, 3, 9)}, {size()}, 3)
    F.conv2d({x}, {finite("n, x.shape[1], 1, m")}, None, {size()}, 'valid'); F.max_pool2d({x}, {size()})
    F.conv2d({x}, {finite("n, x.shape[1], 3, m")}, None, {size()}, {pick(4, 7, 20)}, {pick(3, 7, 16)})
    F.conv1d({x}, {finite("n, x.shape[1], m")}, {new("n,")}, {size()}, {pick(4, 7, 20)}, {pick(3, 7, 16)})
    F.avg_pool2d({x}, 5, {size()}, 2, True, {flag()}, {maybe(size())})
    F.interpolate({x}, scale_factor={pick(1.1, 2.1, 0.7)}, mode={pick("'nearest'", "'nearest-exact'", "'trilinear'", "'bilinear'")}, recompute_scale_factor={pick(True, None)})
    F.pad({x}, {window(4, 0)}, 'circular'); F.pad({x}, {window(6, 0)}, {pick("'reflect'", "'replicate'")})
    F.pad({x}, [{small()}, {small()}, {small()}, {small()}])
    """),
]

STRUCTURE = family("""
    torch.cat([{x}, {y()}], {dim()}); torch.cat([{x}, {y()}, {x}], {dim()}); torch.stack([{x}, {y()}], {dim()})
    {x}.repeat({repeats()}); F.pad({x}, [{small()}, {small()}], value={real()}); F.pad({x}, [0, 1, {size()}, 0])
    torch.zeros_like({x}); torch.ones_like({x}, dtype={dtype()}); torch.full_like({x}, {number()}); {x}.new_zeros([{size()}])
    {x}.new_ones({x}.shape); {x}.new_full([], {number()}); torch.full({x}.shape, {number()}); torch.ones({x}.size(-1))
    torch.zeros({x}.shape); torch.scalar_tensor({number()}, dtype={dtype()}); torch.constant_pad_nd({x}, [{small()}, {small()}], {number()})
    torch.arange({x}.size(-1)); torch.arange({small()}, 7, {pick(1, 2, 0.75)}); {x} * {x}.size({dim()}); {x} / {x}.numel()
    {x}.index_select({dim()}, {index("m,")}); {x}.gather({dim()}, {index("x.shape")}); F.embedding({index("m, 2")}, {x})
    {x}[{index("m,")}]; {x}[:, -{index("m,")}]; {x}[{index("m, 1")}, :, {index("3,")}]
    F.embedding_bag({index("m, 3")}, {x}, mode={pick("'sum'", "'mean'")}); F.embedding_bag({index("5,")}, {x}, torch.arange(0, 5, 2))
    F.embedding_bag({index("5,")}, {x}, torch.tensor([0, 2, 2, 5]), mode='sum', per_sample_weights={maybe(new("5,"))}, include_last_offset={flag()})
    torch.zeros_like({x}, memory_format=torch.channels_last); torch.full([2], {number()}, dtype={dtype()}); {x}.repeat([2] + {repeats()})
    torch.arange({x}.size(-1), dtype={dtype()}); torch.arange({x}.size(0), {small()}, -1); torch.arange(1, {x}.size(-1), 3)
    torch.full([2], {x}.size(-1)); F.pad({x}, [0, {x}.size(-1) % 3]); {x}[:, {index("m,")}, {index("m,")}]
    {x}[{index("m, 1")}, {index("3,")}]; {x}[:, {index("")}]; {x}[:, {index("m,")}, :, {index("1,")}]
""")

SCATTERS = [
    *each(
        '{x}.NAME({dim()}, {index("x.shape")}, {new("x.shape")})', "scatter scatter_add clone().scatter_add_"
    ),
    *each(
        '{x}.NAME(0, {index("m,")}, {new("m, *x.shape[1:]")})',
        "index_add index_add index_copy clone().index_add_",
    ),
    *family("""
    {x}.scatter({dim()}, {index("[min(m, one) for one in x.shape]")}, {pick(number(), y())}); {x}.index_fill({dim()}, -{index("m,")}, {number()})
    {x}.scatter_reduce({dim()}, {index("x.shape")}, {new("x.shape")}, {pick(*map(repr, ['sum', 'prod', 'mean', 'amax', 'amin']))}, include_self={flag()})
    {x}.index_add(-1, {index("n,")}, {new("*x.shape[:-1], n")}, alpha={number()}); {x}.index_put([{index("n,")}], {new("n, *x.shape[1:]")}, True)
    {x}.index_put([{index("m, 1")}, -{index("3,")}], {new("")}, {flag()}); {x}.clone().index_put_([{index("1,")}], {y()}, {flag()})
    torch.zeros_like({x}).scatter_add_(0, {index("x.shape[:1]")}.view([-1] + [1] * ({x}.dim() - 1)).expand_as({x}), {x})
    {x}.cumsum({dim()}); {x}.cumsum({dim()}, dtype={dtype()}); {x}.argmax({maybe(dim())}, {flag()}); {x}.argmin({dim()}); {x}.max({dim()})[1]; {x}.min({dim()}, True)[1]
    {x}.flip({dims()}); {x}.flip({dims()}); {x}.roll({small()}, {dim()}); {x}.roll({x}.size(0) - 1, -1); {x}.roll(7); F.one_hot({index("m, 2")}, {pick(2, 40)})
    F.pixel_shuffle({x}, {size()}); F.pixel_unshuffle({x}, {size()}); torch.tensordot({x}, {new("x.shape[-1], n")}, 1); torch.tensordot({x}, {y()}, [{dims()}, {dims()}])
    torch.cross({x}[..., :3], {y()}[..., :3], -1); torch.linalg.cross({x}[:3], {x}[-3:], dim=0); torch._weight_norm({new("m + 1, n + 1, 3")}, {new("m + 1, 1, 1")}, 0)
    """),
]

RECURRENT = [
    *each(
        'torch.NAME_cell({x}, {new("x.shape[0], m")}, {new("m, x.shape[1]")}, {new("m, m")}, {maybe(new("m,"))})',
        "rnn_tanh rnn_relu",
    ),
    *each(
        'torch.NAME({x}, {finite("1, x.shape[1], m")}, [{finite("m, x.shape[2]")}, {finite("m, m")}], False, 1, 0.0, False, False, False)[{pick(0, 1)}]',
        "rnn_tanh rnn_relu",
    ),
    *family("""
    torch.gru({x}, {finite("2, x.shape[0], m")}, [{several(*["3 * m, e", "3 * m, m"] * 2)}], False, 1, 0.0, False, True, True)[{pick(0, 1)}]
    torch.lstm({x}.double(), [{finite("1, x.shape[1], m")}.double(), {finite("1, x.shape[1], m")}.double()], [{finite("4 * m, x.shape[2]")}.double(), {finite("4 * m, m")}.double()], False, 1, 0.0, False, False, False)[{pick(0, 1, 2)}]
    """),
]

CONTRACTIONS = family("""
    torch.einsum('...a->...', [{x}]); torch.einsum('a...b->ba', [{x}]); torch.einsum('...aa->...', [{new("*x.shape, x.shape[-1]")}])
    torch.einsum('...aa,...a->a...', [{new("*x.shape, x.shape[-1]")}, {x}]); torch.einsum('aba,...b', [{new("m, x.shape[-1], m")}, {x}])
    torch.einsum('...a,...a,...a->...', [{x}, {y()}, {y()}]); torch.einsum('...a,...b,abc->...c', [{x}, {new("*x.shape[:-1], m")}, {new("x.shape[-1], m, n")}])
    torch.einsum('...ab,bc,ca', [{x}, {new("x.shape[-1], n")}, {new("n, x.shape[-2]")}]); torch.einsum('a...,b,a->b...', [{x}, {new("n,")}, {new("1,")}])
    torch.ops.aten.einsum('...a,ab,bc->c...', [{x}, {new("x.shape[-1], n")}, {new("n, m")}], path={pick([1, 2, 0, 1], [2, 0, 1, 0], [0, 1, 0, 1])})
    torch.einsum('ab,ab,,bc->ca', [{x}, {y()}, {new("")}, {new("1, n")}]); torch.einsum('...ab,...ab->...', [{x}, {y()}]); torch.einsum('...', [{x}])
    torch.cdist({x}, {new("*x.shape[:-2], n, x.shape[-1]")}, {pick(1.0, 2.0, 2.0, "inf")}); torch.cdist({x}, {y()}, {pick(1.0, 2.0, "inf", 3.0)})
    torch.ops.aten.cdist({new("m, 1, n, x.shape[-1]")}, {x}, 2.0, {pick(None, 1, 2)})
""")

SAMPLING = family("""
    F.grid_sample({x}, {new("x.shape[0], n, m, 2")}, {pick("'bilinear'", "'nearest'")}, {pick("'zeros'", "'border'")}, {flag()})
    torch.grid_sampler({x}, {new("x.shape[0], m, 2, n")}.transpose(2, 3), {pick(0, 0, 1, 2)}, {pick(0, 0, 1, 2)}, {flag()})
    torch.grid_sampler({x}[:, :1], {new("x.shape[0], m, n, 2")}, 0, {pick(0, 1)}, {flag()}); torch.grid_sampler({x}.repeat(1, 16, 1, 1), {new("x.shape[0], n, m, 2")}, 0, {pick(0, 1)}, {flag()})
    torch.grid_sampler_2d({x}, {y()}[..., :2], {pick(0, 1)}, {pick(0, 1)}, {flag()})
    F.interpolate({x}, {window(2, 3)}, mode='bicubic', align_corners={flag()}); F.interpolate({x}, {y()}.shape[2:], mode='bicubic')
    F.interpolate({x}, scale_factor={pick(2.0, 3.0, 1.05, 0.7, 2.1)}, mode='bicubic', recompute_scale_factor={pick(True, False, None)})
    torch._C._nn.upsample_bicubic2d({x}, None, {flag()}, [{pick(1.0, 2.0, 1.3)}, 0.75]); torch._C._nn.upsample_bicubic2d({x}, [7, 2 * {x}.size(3)], {flag()}, {maybe(1.5)}, {maybe(2.0)})
    F.adaptive_avg_pool1d({x}, {size() * 5}); F.adaptive_avg_pool2d({x}, {window(2, 3)}); F.adaptive_avg_pool3d({x}, {window(3)})
    F.adaptive_max_pool1d({x}, {x}.size(-1) // 2 + 1); F.adaptive_max_pool2d({x}, {window(2, 3)}); F.adaptive_max_pool3d({x}, {window(3)})
    F.adaptive_avg_pool2d({x}, {y()}.shape[-2:])
""")

LISTS = family("""
    {x}.unsafe_chunk({size()}, {dim()})[{pick(0, -1)}]; ({x} * 2).unsafe_split({size()}, {dim()})[{pick(0, -1)}]
    {x}.unsafe_split_with_sizes([1, {x}.size(0) - 1])[{pick(0, 1)}]; torch.meshgrid([{x}.flatten()[:9], {new("n,")}], indexing={pick("'ij'", "'xy'")})[{pick(0, 1)}]
    torch.stack(torch.meshgrid([{new("m,")}, {x}, {new("")}], indexing={pick("'ij'", "'xy'")}), -1); torch.meshgrid([{x}, {y()}])[{pick(0, 1)}]
    torch.meshgrid([torch.arange({x}.size(-2)), torch.arange({x}.size(-1))], indexing='ij')[{pick(0, 1)}] + {x}
""")

UNCOMPILED = family("""
    {x}.cumprod({dim()}); {x}.cumprod({dim()}); {x}.cummax({dim()})[0]; {x}.sort({dim()})[0]; {x}.topk({size()}, {dim()})[0]
    {x}.asinh(); torch.hypot({x}, {y()}); {x}.prod({dim()}, {flag()}); {x}.diag_embed(); {x}.diff({size()}, {dim()})
    torch.kron({x}, {new("2, m")}); {x}.repeat_interleave({size()}, {dim()}); {x}.nan_to_num({real()}); {x}.nonzero()
    F.unfold({x}, {size()}); F.interpolate({x}, scale_factor=2.0, mode='bicubic', antialias=True); torch.hstack([{x}, {y()}]); torch.eye({x}.size(-1))
    torch.bucketize({x}, torch.arange(-2.0, 3.0)); {x}.tile([{size()}]); {x}.histc({size()}); F.one_hot({index("m,")})
""")
"""A plan calls ATen for most of these."""

FAMILIES = (
    [POINTWISE] * 7
    + [VIEWS] * 3
    + [REDUCTIONS, PRODUCTS, STRUCTURE] * 2
    + [WRITES, WINDOWS, SCATTERS + RECURRENT, CONTRACTIONS + SAMPLING + LISTS, UNCOMPILED]
)

RESIZING = family("""
    F.interpolate({x}, scale_factor={pick(2.0, 3.0)}, mode={pick(*map(repr, ['nearest', 'linear', 'bilinear']))})
    F.interpolate({x}, [{x}.size(-1) + {small()}, 2 * {x}.size(-2)], mode={pick("'nearest'", "'bilinear'")})
    F.interpolate({x}, {y()}.shape[2:], mode='bilinear', align_corners={flag()}); F.interpolate({x}, [{x}.size(-1) // 2 + 1])
    F.max_pool2d({x}, {size()}, {size()}, 0, 1, True); F.avg_pool2d({x}, 3, 2, 1, True, {flag()}); F.max_pool2d({x}, 2)
    F.interpolate(F.max_pool2d({x}, 2), scale_factor=2.0) + {x}; F.interpolate(F.max_pool2d({x}, 3, 2, 1), {x}.shape[2:]) + {x}
    {x}.chunk({size()}, {dim()})[{pick(0, 1, -1)}] * 2; {x}.split([{x}.size(-1) - 1, 1], -1)[{pick(0, 1)}] + 1
    {x}.split({x}.size(0) // 2 + 1)[-1] * 2; {x}[..., k : {x}.size(-1) - {small()}]; {x}[: k + 1]; {x}[..., {x}.size(-1) // 3 :: 2]
    torch.cat([{x}, {x}[..., -1:, :]], -2); F.adaptive_avg_pool2d({x}, 1) * {x}; {x}.flatten(2).transpose(1, 2).contiguous()
""")
"""Their results' sizes are formulas that round, or that can come to 1."""

FAMILIES_OF_SIZES = [*[RESIZING] * 3, *[POINTWISE, VIEWS, WINDOWS] * 2, REDUCTIONS, PRODUCTS, STRUCTURE]
FAMILIES_IN_ORDER = [*[SCATTERS] * 4, RECURRENT, WINDOWS, POINTWISE, POINTWISE, VIEWS, PRODUCTS, REDUCTIONS]
FAMILIES_OF_KERNELS = [*[WINDOWS, PRODUCTS, REDUCTIONS, POINTWISE] * 2, VIEWS, STRUCTURE]
FAMILIES_OF_GEOMETRY = [*[SAMPLING] * 4, *[CONTRACTIONS] * 2, LISTS, POINTWISE, POINTWISE, VIEWS, WRITES]

BRANCHES = [
    *["if {condition()}:\n    RESULT = {expression()}\nelse:\n    RESULT = {expression()}"] * 4,
    "RESULT = {x}\nif {condition()}:\n    RESULT = {expression()} if {condition()} else {expression()}",
    "RESULT = {expression()}\nif {condition()}:\n    raise ValueError('no')",
    "lastRESULT = torch.jit.annotate(Optional[torch.Tensor], None)\nRESULT = {x}\nfor _ in range({pick(2, 3, 'k')}):\n    RESULT = {expression()} if {pick('', 'flag or ')}lastRESULT is None else lastRESULT + {x}\n    lastRESULT = RESULT",
    "RESULT = {x}\nfor i in range(3):\n    RESULT = RESULT + i\n    if {condition()}:\n        {pick('break', 'continue')}\n    RESULT = RESULT * 2",
    "box = Box({x})\nRESULT = {x} * 2\nif {condition()}:\n    box.tensor = RESULT + 1\nRESULT = RESULT * box.tensor",
    "parts = [{x} * 2]\nif {condition()}:\n    parts.append({x} + 1)\nRESULT = torch.cat(parts)",
    "parts = torch.jit.annotate(list[torch.Tensor], [])\nheld = (parts, k)\nparts.append({x} * 2)\nparts.append({expression()})\nRESULT = {pick('parts[0]', 'parts.pop()', 'parts.pop(k)', 'held[0][-1]')} * len(parts)",
    "sizes = {x}.size() if flag else [{x}.numel()]\nsizes = list(sizes)\nRESULT = ({x} * 2).reshape(sizes)\nfor _ in range({pick(1, 2, 'k')}):\n    sizes.append(1)\nRESULT = RESULT.reshape(sizes) + 1",
    "sizes = list({x}.shape)\nheld = {pick('sizes', 'list(sizes)')}\nsizes[{dim()}] = {pick(3, 'k', 'len(sizes)', 'sizes[0] + 1')}\nRESULT = ({x} * 2).new_ones(sizes) * held[0] + {x}.sum()",
    "parts = [{x} * 2] * {small()} + [{x} + 1]\nRESULT = torch.stack(parts)",
    "sizes = [1]\nRESULT = {x} * 2\nif {condition()}:\n    sizes.insert(0, RESULT.sum().dim() + 2)\nRESULT = RESULT.repeat(sizes + [1] * {x}.dim())",
]
"""Whole statements."""
