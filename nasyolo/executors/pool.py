"""Hands jobs to workers as they fall free, whatever the driver is doing, and replaces those that die or hang."""

import math
import queue
import threading
import time
from collections import Counter, deque
from collections.abc import Callable, Generator, Hashable, Iterable, Iterator, Mapping
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from typing import Any, Self
from weakref import WeakSet

from nasyolo.executors import Failure, Progress, Signal, Worker
from nasyolo.utils.hardware import DeviceId, this_host
from nasyolo.utils.observer import duration

POLL_SECONDS = 0.5
# A worker on this machine may have to be paused at short notice.
NEARBY_POLL_SECONDS = 0.05
# A job that has lost this many machines is taken to be what brings them down.
MOST_LOSSES = 5


@dataclass(eq=False)
class Order:
    key: Hashable
    job: Any
    shares: int = 1  # how many workers' threads it gets
    patience: float = math.inf  # it fails once it is silent for this many seconds
    lives: int = 2  # its worker may have been killed for another's fault
    losses: int = 0
    is_given: bool = False  # to the worker that has it now


class WorkerPool:
    def __init__(self, workers: Iterable[Worker] = ()) -> None:
        self._free, self._busy, self._waiting = list(workers), dict[Worker, Order](), deque[Order]()
        self._news = queue.SimpleQueue[tuple[Hashable, Any]]()
        self._changed, self._closed = threading.Condition(), False
        self._timed: DeviceId | None = None  # where a timing is under way
        self._still: set[Worker] = set()  # busy, and waiting for its end
        self._proven = WeakSet[Worker]()  # these have seen a job through
        self._threads: list[threading.Thread] = []

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        with self._changed:
            self._closed, workers = True, [*self._free, *self._busy]
            self._busy.clear()
        for worker in workers:
            worker.kill()
        while self._threads:
            self._threads.pop().join()

    @property
    def count(self) -> int:
        return len(self._free) + len(self._busy)

    def add_once_started(self, start: Callable[[], Worker | None]) -> None:
        if self._closed or not (worker := start()):
            return
        with self._changed:
            if self._closed:
                return worker.kill()
            self._free.append(worker)
            self._dispatch()

    def in_background(self, action: Callable[..., None], *arguments: object) -> None:
        """The pool waits for it as it closes. What it raises comes out of `news`."""

        def guarded() -> None:
            try:
                action(*arguments)
            except Exception as error:
                self._news.put((None, error))

        with self._changed:
            if not self._closed:
                (thread := threading.Thread(target=guarded, daemon=True)).start()
                self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def submit(self, order: Order) -> None:
        """Jobs start in this order."""
        with self._changed:
            self._waiting.append(order)
            self._dispatch()

    def news(self, seconds: float = POLL_SECONDS) -> Iterator[tuple[Any, Any]]:
        """Keys, each with its job's Progress or its end. An OSError, such as a full disk, is raised here."""
        with suppress(queue.Empty):
            while True:
                (key, news), seconds = self._news.get(timeout=seconds), 0
                if isinstance(news, Exception):
                    raise news
                yield key, news

    def abandon(self) -> None:
        """Drops every job, and whatever has not been heard of them."""
        with self._changed:
            dropped, self._news = list(self._busy), queue.SimpleQueue()
            self._waiting.clear()
            self._busy.clear()
        for worker in dropped:
            worker.kill()
            self.in_background(self.add_once_started, worker.successor)

    def run(self, jobs: Mapping[Any, Any], **terms: Any) -> Generator[tuple[Any, Any]]:
        """The news of these jobs, until all have ended."""
        left = set(jobs)
        for key, job in jobs.items():
            self.submit(Order(key, job, **terms))
        while left:
            for key, news in self.news():
                left -= set() if isinstance(news, Progress) else {key}
                yield key, news

    @contextmanager
    def paused_at(self, site: DeviceId, deadline: float | None = None) -> Iterator[None]:
        """Within it, no worker uses that device. Those that did go on afterwards, and the others never stop.

        One that hangs is not waited for past the deadline.
        """
        try:
            with self._changed:
                self._timed = site
                seconds = deadline and deadline - time.monotonic()
                self._changed.wait_for(
                    lambda: not any(map(self._is_in_the_way, self._busy.keys() - self._still)), seconds
                )
            yield
        finally:
            with self._changed:
                self._timed = None
                self._dispatch()

    def _is_in_the_way(self, worker: Worker) -> bool:
        return self._timed is not None and worker.site.disturbs(self._timed)

    def _dispatch(self) -> None:
        self._changed.notify_all()
        while self._waiting and not self._closed and (able := [w for w in self._free if not self._is_in_the_way(w)]):
            if self._busy and self._waiting[0].shares + sum(each.shares for each in self._busy.values()) > self.count:
                return  # the free workers' threads are lent out
            load = Counter(worker.site for worker in self._busy)
            worker = min(able, key=lambda each: load[each.site])
            self._free.remove(worker)
            order = self._busy[worker] = self._waiting.popleft()
            self.in_background(self._see_through, worker, order)

    def _see_through(self, worker: Worker, order: Order) -> None:
        try:
            order.is_given = False
            end = self._converse(worker, order)
        except EOFError:
            end = self._after_death(worker, order) if worker in self._busy else None
        except Exception as error:  # the driver hears of it, unless it has dropped the job
            end = error
        # After some errors, CUDA's among them, a process fails everything it is given.
        if is_spent := end is None or isinstance(end, Failure | Exception):
            worker.kill()
        with self._changed:
            if not self._busy.pop(worker, None):  # it was abandoned
                return
            if end is None:
                self._waiting.appendleft(order)
            else:
                self._news.put((order.key, end))
            if not is_spent:
                self._proven.add(worker)
                self._free.insert(0, worker)  # ahead of those that have yet to warm up
            self._dispatch()
        if is_spent:
            self.add_once_started(worker.successor)

    def _converse(self, worker: Worker, order: Order) -> Any:
        poll = NEARBY_POLL_SECONDS if worker.site.host == this_host() else POLL_SECONDS
        silence, may_be_asked, news = 0.0, False, self._news
        while silence <= order.patience:
            if may_be_asked and self._is_in_the_way(worker):
                worker.tell(Signal.PAUSE)
                may_be_asked = False
            start, message = time.monotonic(), worker.listen(poll)
            # Time in which this process stood still too, as after Ctrl-Z, is no sign of a hang.
            silence = silence + min(time.monotonic() - start, 2 * poll) if message is None else 0
            if isinstance(message, Progress):
                news.put((order.key, message))
            elif isinstance(message, Signal):
                self._stand_still(worker)
                worker.give(order.job, order.shares) if message is Signal.READY else worker.tell(Signal.RESUME)
                may_be_asked = order.is_given = True
            elif message is not None:
                return message
        return Failure(f"it hung: there was no progress in {duration(order.patience)}")

    def _stand_still(self, worker: Worker) -> None:
        with self._changed:
            self._still.add(worker)
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._is_in_the_way(worker))
            self._still.remove(worker)

    def _after_death(self, worker: Worker, order: Order) -> Failure | None:
        """None if the job is to run again. It is not blamed for a worker that had died while it was idle."""
        if (cause := worker.cause_of_death()) is None:
            order.losses += order.is_given
        elif order.is_given or worker not in self._proven:  # or one that cannot start would be tried for ever
            order.lives -= 1
        if order.losses == MOST_LOSSES:
            return Failure(f"{MOST_LOSSES} machines were lost while they ran it")
        return None if order.lives else Failure(f"its worker died {cause}; out of memory?")
