"""Values that are picked by their place must keep their names, or one joint would pass for another."""

from collections.abc import Sequence
from typing import Any

from rtrl_ros.ros.codec.cdr import Malformed, MessageMap, Payload, text
from rtrl_ros.ros.codec.decoder import Decoder, Values
from rtrl_ros.ros.codec.paths import FieldPath, PathPart, element_names, joint_names, trajectory_point
from rtrl_ros.ros.codec.plans import Plans


class SameNamesDecoder(Decoder):
    """Refuses a message whose names at `places`, or all of them, are not those of the first."""

    def __init__(self, inner: Decoder, cls: Any, names: FieldPath, places: Sequence[int]) -> None:
        super().__init__(inner.layout, self._decode)
        self._inner, self._class, self._names, self._places = inner.decode, cls, names, places
        self._find = Plans(self._compile).find
        self.forget()

    def forget(self) -> None:
        self._first: list[str] = []

    def _decode(self, payload: Payload) -> Values | None:
        values, names = self._inner(payload), self._find(payload)
        self._first = self._first or names
        if names != self._first:
            raise Malformed(
                f"the values are those of {names!s:.200}, but were those of {self._first!s:.200}. "
                "Pick them by name, with `joints`"
            )
        return values

    def _compile(self, payload: Payload) -> tuple[MessageMap, list[str]]:
        message_map = MessageMap(payload, self._class, [self._names])
        message_map.guards += message_map.runs[0]
        names = [text(bytes(payload[run.offset : run.end])) for run in message_map.runs[0]]
        return message_map, [names[place] for place in self._places if place < len(names)] or names


def keeping_names(decoder: Decoder, cls: Any, paths: Sequence[FieldPath]) -> Decoder:
    """`decoder`, with that check if `paths` go into arrays whose elements have names."""
    in_arrays = [path for path in paths if path.steps[0].field.is_array]
    if not in_arrays:
        return decoder
    whole_array = in_arrays[0]._replace(steps=(PathPart(in_arrays[0].steps[0].field, None),))
    if not (names := joint_names(cls) or element_names(cls, [whole_array])):
        return decoder
    depth = len(trajectory_point(cls))  # a trajectory's first index is that of a point, not of a joint
    items = [path.steps[depth].item if len(path.steps) > depth else None for path in in_arrays]
    places = [] if None in items else sorted({item for item in items if item is not None})
    return SameNamesDecoder(decoder, cls, names, places)
