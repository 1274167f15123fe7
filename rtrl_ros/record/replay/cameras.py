"""The images that a run's Steps leave out, where the task file alone says what they were."""

import numpy as np
from gymnasium import spaces

from rtrl_ros.core.step_spaces import is_stored
from rtrl_ros.record.bag.reader import Bag
from rtrl_ros.record.bag.runs import Entry
from rtrl_ros.record.replay.backend import BagBackend
from rtrl_ros.record.replay.feeds import NamedFeed
from rtrl_ros.record.replay.player import messages_from


class Cameras:
    """Of a run with no Task of its own, from the Step `first` on. No other sensor is read."""

    def __init__(self, bag: Bag, first: Entry) -> None:
        config, space = first.run.config, first.run.observation_space
        parts = space.spaces if isinstance(space, spaces.Dict) else {}
        self._feeds: dict[str, tuple[NamedFeed, int]] = {}
        for index, (name, spec) in enumerate(config.sensors.items()):
            if name in parts and not is_stored(parts[name]):
                topic = first.step.samples[index].topic
                messages = messages_from(bag, first, config, name, topic, index)
                self._feeds[name] = NamedFeed(config, name, topic, messages, False, spec.window), index
        self._backend = BagBackend(self._feeds, spare_snapshots=0, own_bounds=False)
        self._episode = None
        self.lacking = ""
        """The topic of a frame that the last Step needs, and that the bag lacks."""

    def images(self, entry: Entry) -> dict[str, np.ndarray]:
        if not self._feeds:
            return {}
        self._backend.load(entry, begins=entry.step.episode != self._episode)
        self._backend.begin(refresh=False)
        self._episode, feeds = entry.step.episode, {name: feed for name, (feed, _) in self._feeds.items()}
        self.lacking = next((feed.topic for feed in feeds.values() if not feed.whole), "")
        return {
            name: np.concatenate(feed.buffer.data(feed.end - feed.spec.window, feed.end), axis=2)
            for name, feed in feeds.items()
            if not self.lacking
        }

    def close(self) -> None:
        self._backend.close()
