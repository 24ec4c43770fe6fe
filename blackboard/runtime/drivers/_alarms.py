"""One thread that calls back at set times, for every timeout, retry and lease in the process."""

import math
import os
import threading
import time
from collections.abc import Callable

# It looks through all the alarms each time that it wakes, so under load it lets a few fall due together.
_SHORTEST_SLEEP = 0.002


class _Alarms:
    def __init__(self) -> None:
        self.reset()

    def reset(self) -> None:
        self._set: dict[object, tuple[float, Callable[[], None]]] = {}
        self._changed = threading.Condition()
        self._wakes_at = math.inf
        self._started = False

    def set(self, key: object, when: float, callback: Callable[[], None]) -> None:
        """A key has one alarm, the earliest asked for. The callback must be quick, and must not raise."""
        if (known := self._set.get(key)) and known[0] <= when + _SHORTEST_SLEEP:
            return
        with self._changed:
            if key not in self._set or when < self._set[key][0]:
                self._set[key] = (when, callback)
            if not self._started:
                self._started = True
                threading.Thread(target=self._ring, name="blackboard-alarms", daemon=True).start()
            if when < self._wakes_at:
                self._changed.notify()

    def clear(self, key: object) -> None:
        with self._changed:
            self._set.pop(key, None)

    def _ring(self) -> None:
        while True:
            with self._changed:
                self._wakes_at = min((when for when, _ in self._set.values()), default=math.inf)
                self._changed.wait(min(max(self._wakes_at - time.monotonic(), _SHORTEST_SLEEP), 3600))
                now = time.monotonic()
                due = [self._set.pop(key)[1] for key, (when, _) in list(self._set.items()) if when <= now]
            while due:
                due.pop()()


alarms = _Alarms()
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=alarms.reset)
