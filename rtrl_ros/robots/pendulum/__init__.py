"""A double inverted pendulum on a cart."""

from pathlib import Path

MODEL = Path(__file__).with_name("model.xml")
