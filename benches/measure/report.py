"""Rounds of measurements, and the rows that they make."""

from collections.abc import Callable
from dataclasses import dataclass
from statistics import median

ROUNDS = 5

Figures = list[float]


def in_turns(*contestants: Callable[[], float], rounds: int = ROUNDS) -> list[Figures]:
    """Each contestant's figures. They take turns, so that a noisy spell falls on all."""
    return [list(figures) for figures in zip(*([run() for run in contestants] for _ in range(rounds)), strict=True)]


def rounded(value: float) -> str:
    short = float(f"{value:.3g}")
    return f"{short:,.0f}" if short >= 100 else f"{short:g}"


@dataclass
class Row:
    work: str
    own: str
    beside: str = ""
    ratio: str = ""

    def __str__(self) -> str:
        return f"| {self.work} | {self.own} | {self.beside} | {self.ratio} |"


def compare(work: str, own: Figures, peer: str, theirs: Figures, unit: str = "/s") -> Row:
    """The median of the rounds' ratios of speed. Any unit but `/s` is a time."""
    ratio = median(a / b if unit == "/s" else b / a for a, b in zip(own, theirs, strict=True))
    beside = f"{peer}: {rounded(median(theirs))}{unit}"
    return Row(work, rounded(median(own)) + unit, beside, f"{rounded(ratio)}×")


def figure(work: str, value: float, unit: str) -> Row:
    return Row(work, rounded(value) + unit)
