"""Why a kernel is slow: a short list, worst first. Each file here looks for one kind of cause."""

from __future__ import annotations

from workbench.diagnose.profiling.code import Code
from workbench.diagnose.profiling.findings import accesses, banks, conversions, loops, pressure, replication
from workbench.diagnose.profiling.findings.evidence import Evidence, Finding
from workbench.diagnose.profiling.recompiling import obstacle, recompiled
from workbench.hardware import gpu_for, known_gpu
from workbench.ir.module import Module

_MOST_FINDINGS = 6


class Findings(list[Finding]):
    def __repr__(self) -> str:
        return "\n".join(map(str, self)) or "No findings."

    def _repr_html_(self) -> str:
        from workbench.widgets.profile_view import findings_html

        return findings_html(self)


def findings_from(evidence: Evidence) -> Findings:
    """Of those that one edit would mend, the worst stands for all."""
    of_ir = (accesses, loops, conversions, banks, replication) if evidence.ops else ()
    found = [finding for kind in (*of_ir, pressure) for finding in kind.findings(evidence)]
    distinct: dict[tuple[str, str], Finding] = {}
    for finding in sorted(found, key=lambda finding: -finding.weight):
        distinct.setdefault(("" if finding.kind == "narrow" else finding.cause, finding.edit), finding)
    if not evidence.run:
        return Findings(distinct.values())
    worst = Findings([*distinct.values()][:_MOST_FINDINGS])
    _confirm(evidence.code, worst)
    return worst


def findings_of(module: Module) -> Findings:
    """All that needs no run."""
    types = (value.type.text for op in module.graph.ops() for value in op.results)
    if any("#gluon.auto_encoding" in text for text in types):
        module = module.run("resolve-auto-encodings").module
    gpu = known_gpu(module.graph.target) or gpu_for(None, module.graph.warp_size)
    return findings_from(Evidence(Code("IR", gpu, module)))


def _confirm(code: Code, findings: Findings) -> None:
    trials = [(finding, finding.trial) for finding in findings if finding.trial]
    if why := trials and obstacle(code):
        for finding, _ in trials:
            finding.confirmation = f"it was not compiled again, since {why}"
    elif trials:
        outcomes = recompiled(code, [trial.variant for _, trial in trials])
        for (finding, trial), outcome in zip(trials, outcomes, strict=True):
            failure = False, f"Triton fails: {(outcome.error or '').strip()[:200]}"
            finding.confirmed, result = failure if outcome.error else trial.judge(outcome)
            finding.confirmation = f"compiled again with that edit, {result}"
