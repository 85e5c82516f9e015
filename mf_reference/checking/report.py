"""The outcome of a check, as text and as JSON."""

import math
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, NamedTuple

from .tolerance import Worst

JSON_VERSION = 1


def spelled(keywords: dict[str, Any]) -> str:
    """Keywords as they are written in a call."""
    return ", ".join(f"{key}={value!r}" for key, value in keywords.items())


class Finding(NamedTuple):
    """One cause of a mismatch. `keywords` declares it, if it is one of the oracle's conventions."""

    code: str
    computes: str
    fix: str
    keywords: dict[str, Any] | None = None


@dataclass(frozen=True, repr=False)
class Report:
    """What `diagnose` found.

    findings        the causes of the mismatch; empty for a pass
    notes           weaknesses that do not fail the check
    matches         the oracle's keywords under which the code passes, or None if there are none
    counterexample  Python code for the smallest failing input, or None for a pass
    worst           the worst entry of the counterexample, or of all inputs for a pass
    """

    subject: str
    oracle: str
    dtype: str
    cases: int
    failed: int
    covered: str
    worst: Worst | None
    findings: list[Finding] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    matches: dict[str, Any] | None = None
    counterexample: str | None = None

    @property
    def ok(self) -> bool:
        return not self.findings

    def __bool__(self) -> bool:
        return self.ok

    def __repr__(self) -> str:
        return self.text()

    def text(self, spell: Callable[[str], str] = str) -> str:
        """The report for a reader. `spell` rewrites the keywords in its advice."""
        blocks = self._passed() if self.ok else self._failed(spell)
        return "\n\n".join([*blocks, *(_wrapped(f"Note: {note}") for note in self.notes)])

    def to_dict(self) -> dict[str, Any]:
        """The report as plain values. NaN and infinity become None."""
        worst = self.worst and {
            key: None if isinstance(x, float) and not math.isfinite(x) else x
            for key, x in self.worst._asdict().items()
        }
        findings = [finding._asdict() for finding in self.findings]
        head = {"format": "mf-reference check", "version": JSON_VERSION, "ok": self.ok}
        return head | vars(self) | {"worst": worst, "findings": findings}

    def to_json(self) -> str:
        """`to_dict()` as strict JSON."""
        import json

        return json.dumps(self.to_dict(), indent=2, allow_nan=False, default=repr)

    def _passed(self) -> list[str]:
        ratio = self.worst.ratio if self.worst else 0
        verdict = f"PASS: {self.subject} agrees with {self.oracle} on {self.cases} inputs"
        margin = f"The worst error is {ratio:.0%} of what rounding explains."
        return [f"{verdict} in {self.dtype}.\n{_wrapped(f'{margin} Covered: {self.covered}.')}"]

    def _failed(self, spell: Callable[[str], str]) -> list[str]:
        count = f"{self.failed} of {self.cases} inputs"
        blocks = [f"FAIL: {self.subject} differs from {self.oracle} on {count} in {self.dtype}."]
        for code, computes, fix, keywords in self.findings:
            fix = spell(f"{fix} If it is intended, pass {spelled(keywords)}." if keywords else fix)
            blocks.append(f"{code}\n{_wrapped(computes, '  ')}\n{_wrapped(f'Fix: {fix}', '  ')}")
        if self.matches is not None:
            given = {key: x for key, x in self.matches.items() if x is not None}
            blocks.append(spell(f"It passes with {spelled(given) or 'no keywords'}."))
        if self.counterexample:
            lines = ["Smallest failing input:", *self.counterexample.splitlines()]
            blocks.append("\n  ".join(lines))
        if self.worst:
            _, part, entry, expected, actual, allowed = self.worst
            place = f"{part or 'result'}{list(entry) if entry else ''}"
            place = f"d{place}" if part and self.oracle.startswith("gradients") else place
            numbers = f"expected {expected!r}, got {actual!r}; rounding explains {allowed:.1e}."
            blocks.append(f"Worst entry, {place}: {numbers}")
        return blocks


class Mismatch(AssertionError):
    """The code differs from the oracle. `report` says how."""

    def __init__(self, report: Report) -> None:
        super().__init__(report)
        self.report = report


def _wrapped(text: str, indent: str = "") -> str:
    import textwrap

    return textwrap.fill(
        text, 88, initial_indent=indent, subsequent_indent=indent, break_on_hyphens=False
    )
