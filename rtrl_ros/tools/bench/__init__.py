"""Times an environment from outside, against a plain robot in another process."""

from rtrl_ros.tools.bench.scenario import Scenario
from rtrl_ros.tools.bench.trial import Figures, measure, table

__all__ = ["Figures", "Scenario", "measure", "table"]
