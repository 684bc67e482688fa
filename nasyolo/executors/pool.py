"""A pool that hands jobs to free workers from background threads, and replaces workers that die or hang."""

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
# A job fails once this many nodes have gone down while running it.
MAX_LOST_NODES = 5


@dataclass(eq=False)
class Submission:
    key: Hashable
    job: Any
    shares: int = 1  # how many workers' threads it gets
    timeout: float = math.inf  # it fails once it is silent for this many seconds
    attempts: int = 2  # its worker may have been killed because of another job
    lost_nodes: int = 0
    is_started: bool = False  # on the worker that has it now


class WorkerPool:
    def __init__(self, workers: Iterable[Worker] = ()) -> None:
        self._free, self._busy, self._waiting = list(workers), dict[Worker, Submission](), deque[Submission]()
        self._messages = queue.SimpleQueue[tuple[Hashable, Any]]()
        self._changed, self._closed = threading.Condition(), False
        self._timed: DeviceId | None = None  # where a timing is under way
        self._paused: set[Worker] = set()  # busy workers that wait for the timing to end
        self._finished_a_job = WeakSet[Worker]()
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
        """Run the action in a thread, which the pool joins when it closes. `poll` raises its errors."""

        def guarded() -> None:
            try:
                action(*arguments)
            except Exception as error:
                self._messages.put((None, error))

        with self._changed:
            if not self._closed:
                (thread := threading.Thread(target=guarded, daemon=True)).start()
                self._threads = [*filter(threading.Thread.is_alive, self._threads), thread]

    def submit(self, submission: Submission) -> None:
        """Queue a job. Jobs start in the order in which they were submitted."""
        with self._changed:
            self._waiting.append(submission)
            self._dispatch()

    def poll(self, seconds: float = POLL_SECONDS) -> Iterator[tuple[Any, Any]]:
        """Yield job keys, each with a Progress, a result or a Failure. An OSError, such as a full disk, is raised."""
        with suppress(queue.Empty):
            while True:
                (key, message), seconds = self._messages.get(timeout=seconds), 0
                if isinstance(message, Exception):
                    raise message
                yield key, message

    def cancel_all(self) -> None:
        """Cancel every job, and drop the messages that have not been read."""
        with self._changed:
            dropped, self._messages = list(self._busy), queue.SimpleQueue()
            self._waiting.clear()
            self._busy.clear()
        for worker in dropped:
            worker.kill()
            self.in_background(self.add_once_started, worker.replacement)

    def run(self, jobs: Mapping[Any, Any], attempts: int = 2) -> Generator[tuple[Any, Any]]:
        """Submit these jobs, and yield their messages until all have ended."""
        left = set(jobs)
        for key, job in jobs.items():
            self.submit(Submission(key, job, attempts=attempts))
        while left:
            for key, message in self.poll():
                left -= set() if isinstance(message, Progress) else {key}
                yield key, message

    @contextmanager
    def paused_at(self, device_id: DeviceId, deadline: float = math.inf) -> Iterator[None]:
        """Pause the workers that would disturb a timing on that device. Wait for them no later than the deadline."""
        try:
            with self._changed:
                self._timed = device_id
                seconds = deadline - time.monotonic() if deadline < math.inf else None
                self._changed.wait_for(
                    lambda: not any(map(self._disturbs_timing, self._busy.keys() - self._paused)), seconds
                )
            yield
        finally:
            with self._changed:
                self._timed = None
                self._dispatch()

    def _disturbs_timing(self, worker: Worker) -> bool:
        return self._timed is not None and worker.device_id.disturbs(self._timed)

    def _dispatch(self) -> None:
        self._changed.notify_all()
        while self._waiting and not self._closed and (able := [w for w in self._free if not self._disturbs_timing(w)]):
            if self._busy and self._waiting[0].shares + sum(busy.shares for busy in self._busy.values()) > self.count:
                return  # the free workers' threads are lent out
            load = Counter(worker.device_id for worker in self._busy)
            worker = min(able, key=lambda free: load[free.device_id])
            self._free.remove(worker)
            submission = self._busy[worker] = self._waiting.popleft()
            self.in_background(self._supervise, worker, submission)

    def _supervise(self, worker: Worker, submission: Submission) -> None:
        try:
            submission.is_started = False
            end = self._run_job(worker, submission)
        except EOFError:
            end = self._after_death(worker, submission) if worker in self._busy else None
        except Exception as error:  # `poll` raises it, unless the job was cancelled
            end = error
        # After some errors, CUDA's among them, a process fails everything it is given.
        if must_replace := end is None or isinstance(end, Failure | Exception):
            worker.kill()
        with self._changed:
            if not self._busy.pop(worker, None):  # it was cancelled
                return
            if end is None:
                self._waiting.appendleft(submission)
            else:
                self._messages.put((submission.key, end))
            if not must_replace:
                self._finished_a_job.add(worker)
                self._free.insert(0, worker)  # ahead of those that have yet to warm up
            self._dispatch()
        if must_replace:
            self.add_once_started(worker.replacement)

    def _run_job(self, worker: Worker, submission: Submission) -> Any:
        interval = NEARBY_POLL_SECONDS if worker.device_id.host == this_host() else POLL_SECONDS
        silence, can_pause, messages = 0.0, False, self._messages
        while silence <= submission.timeout:
            if can_pause and self._disturbs_timing(worker):
                worker.send_signal(Signal.PAUSE)
                can_pause = False
            start, message = time.monotonic(), worker.receive(interval)
            # Time in which this process stood still too, as after Ctrl-Z, is no sign of a hang.
            silence = silence + min(time.monotonic() - start, 2 * interval) if message is None else 0
            if isinstance(message, Progress):
                messages.put((submission.key, message))
            elif isinstance(message, Signal):
                self._wait_for_timing(worker)
                worker.submit(submission.job, submission.shares) if message is Signal.READY else worker.send_signal(
                    Signal.RESUME
                )
                can_pause = submission.is_started = True
            elif message is not None:
                return message
        return Failure(f"it hung: there was no progress in {duration(submission.timeout)}")

    def _wait_for_timing(self, worker: Worker) -> None:
        with self._changed:
            self._paused.add(worker)
            self._changed.notify_all()
            self._changed.wait_for(lambda: not self._disturbs_timing(worker))
            self._paused.remove(worker)

    def _after_death(self, worker: Worker, submission: Submission) -> Failure | None:
        """Return None if the job should run again. A worker that died while idle does not use up an attempt."""
        if (cause := worker.cause_of_death()) is None:
            submission.lost_nodes += submission.is_started
        elif (
            submission.is_started or worker not in self._finished_a_job
        ):  # or a worker that cannot start is retried for ever
            submission.attempts -= 1
        if submission.lost_nodes == MAX_LOST_NODES:
            return Failure(f"{MAX_LOST_NODES} machines were lost while they ran it")
        return None if submission.attempts else Failure(f"its worker died {cause}; out of memory?")
