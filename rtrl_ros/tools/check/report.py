"""What `rtrl check` found."""

from dataclasses import dataclass, field


@dataclass
class Row:
    """One topic, service, action or device of the task."""

    role: str
    name: str
    type_name: str
    qos: str = ""
    period_s: float | None = None
    jitter_s: float | None = None
    age_s: float | None = None


@dataclass
class Report:
    rows: list[Row] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    """Each of them keeps the task from running, or from running safely."""
