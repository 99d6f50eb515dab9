from dataclasses import replace

import pytest
import torch
from torch import nn

import torchgraft
from python_tests.tools import Ranker, scripted
from torchgraft._tools.bench import pay_back_calls


def test_both_forms_are_timed_and_checked(command):
    threads = torch.get_num_threads()
    report = command("bench model.pt --input 1x64 --seconds 0 --threads 3 --json").json()
    assert (report["threads"], torch.get_num_threads()) == (3, threads)
    assert [one["form"] for one in report["comparisons"]] == ["as loaded", "frozen"]
    for one in report["comparisons"]:
        assert (one["is_compiled"], one["difference"]) == (True, None)
        assert 0 < one["speedup_range"][0] <= one["speedup"] <= one["speedup_range"][1]
        for side in (one["stock"], one["torchgraft"]):
            assert 0 < side["median_seconds"] <= side["p99_seconds"]
            assert side["warm_up_seconds"] > 0
            assert side["calls"] >= 5


def test_only_one_side_has_the_plugin_even_if_it_is_on(plugin):
    model = torch.jit.freeze(scripted(Ranker()))
    (comparison,) = torchgraft.bench(model, torch.randn(1, 64), seconds=0).comparisons
    stats = torchgraft.stats()
    # Two in the copy that is timed, and two in the one whose memory is measured.
    assert (stats["regions"], stats["fallback_calls"]) == (4, 0)
    assert stats["compiled_calls"] >= 2 * comparison.torchgraft.calls
    assert torchgraft.is_enabled()


def test_progress_is_reported_for_each_form():
    seen = []
    model = scripted(Ranker())
    torchgraft.bench(
        model, torch.randn(1, 64), method="embed", seconds=0, progress=lambda *at: seen.append(at)
    )
    for form in ("as loaded", "frozen"):
        fractions = [done for name, done in seen if name == form]
        assert fractions == sorted(fractions)
        assert (fractions[0], fractions[-1]) == (0, 1)
    assert not torchgraft.is_enabled()


def test_peak_memory_counts_weights_and_values_but_not_what_is_fused_away():
    class Chain(nn.Module):
        def __init__(self):
            super().__init__()
            self.register_buffer("table", torch.randn(4, 2**18))

        def forward(self, x):
            return (x.flip(0) * self.table).flip(1).sum()

    table, x = 4 * 2**20, torch.randn(2**18)
    report = torchgraft.bench(scripted(Chain()), x, seconds=0)
    for one in report.comparisons:
        assert one.is_compiled
        assert table < one.torchgraft.peak_bytes < 2 * table < 3 * table < one.stock.peak_bytes < 4 * table
    assert " MB " in str(report)


def test_peak_memory_counts_a_large_packed_weight():
    weight = 4 * 2**20
    report = torchgraft.bench(scripted(nn.Linear(1024, 1024)), torch.randn(16, 1024), seconds=0)
    assert all(2 * weight < one.torchgraft.peak_bytes < 3 * weight for one in report.comparisons)


def test_under_the_callers_profiler_memory_is_left_out():
    with torch.profiler.profile() as profile:
        report = torchgraft.bench(torch.jit.freeze(scripted(Ranker())), torch.randn(1, 64), seconds=0)
    assert (report.comparisons[0].stock.peak_bytes, report.comparisons[0].is_compiled) == (None, True)
    assert profile.profiler.kineto_results.events()


@pytest.mark.parametrize(
    ("extra", "saved", "calls"), [(1, 0.25, 8), (1, 0.3, 8), (-1, 0.5, 4), (1, 0, None), (1, -1, None)]
)
def test_when_compiling_has_paid_for_itself(extra, saved, calls):
    assert pay_back_calls(4, extra, saved) == calls


def test_the_pay_back_is_printed():
    report = torchgraft.bench(torch.jit.freeze(scripted(Ranker())), torch.randn(1, 64), seconds=0)
    for calls, text in (1234, "pays for itself after 1,234 calls"), (None, "never pays for itself"):
        assert text in str(
            replace(report, comparisons=[replace(report.comparisons[0], pay_back_calls=calls)])
        )


def test_a_wrong_answer_fails_the_command(command, tmp_path, monkeypatch):
    (tmp_path / "wrong.rules").write_text("rule wrong: sigmoid(x) -> tanh(x)")
    monkeypatch.setenv("TORCHGRAFT_RULES", "wrong.rules")
    try:
        result = command("bench model.pt --input 1x64 --seconds 0")
    finally:
        torchgraft.unregister("wrong")
    assert result.status == 1
    assert "DIFFERS" in result.out
    assert "torchgraft verify" in result.out


def test_it_says_when_nothing_was_compiled():
    text = str(torchgraft.bench(scripted(nn.Identity()), torch.randn(3), seconds=0))
    assert "As loaded, no compiled code ran" in text


def test_a_model_in_training_mode_stays_so():
    model = scripted(Ranker()).train()
    report = torchgraft.bench(model, torch.randn(1, 64), seconds=0)
    assert model.training
    assert "training mode" in report.notes[0]


@pytest.mark.parametrize("option", [{"threads": 0}, {"seconds": -1}, {"seconds": float("nan")}])
def test_bad_options_are_named(option):
    with pytest.raises(ValueError, match=f"{next(iter(option))} must be between"):
        torchgraft.bench(scripted(Ranker()), torch.randn(1, 64), **option)
