"""A stand-in for joy_node."""

from rig import Rig
from sensor_msgs.msg import Joy


class Gamepad(Rig):
    """Streams what it was last told to `hold`."""

    def __init__(self, namespace=None):
        super().__init__(namespace)
        self.hold()
        self._stream = self.stream("joy", Joy, lambda number: self._message, hz=50)

    def hold(self, axes=None, buttons=()):
        self._message = Joy(
            axes=[float((axes or {}).get(index, 0)) for index in range(8)],
            buttons=[int(index in buttons) for index in range(11)],
        )

    def is_heard(self):
        return self._stream.publisher.get_subscription_count()
