from fractions import Fraction

from hypothesis import given
from hypothesis import strategies as st

from lightsage.models.run import RunOverview, Summary
from lightsage.reports.gate import Gate, gate

counts = st.integers(0, 30)


@given(counts, counts, counts, st.integers(0, 100))
def test_gate_is_decided_only_when_missing_verdicts_cannot_change_it(passed, failed, unknown, bar):
    planned = passed + failed + unknown
    summary = Summary(passed=passed, graded=passed + failed, planned=planned, pass_rate=None)
    answer = gate(RunOverview.model_construct(summary=summary, min_pass_rate=bar / 100))

    if not summary.graded:
        assert answer is Gate.UNDECIDED
        return
    met = {Fraction(passed + more, planned) >= Fraction(bar, 100) for more in range(unknown + 1)}
    assert answer is (Gate.UNDECIDED if len(met) > 1 else Gate.MET if True in met else Gate.MISSED)
