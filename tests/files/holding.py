"""Other processes that write, and then stay alive."""

import os
import signal
import warnings
from contextlib import contextmanager, suppress


@contextmanager
def another_job(work):
    """Runs `work` in a process that is alive within the block, and is killed at its end."""
    done, say_done = os.pipe()
    with warnings.catch_warnings():
        warnings.simplefilter("ignore", DeprecationWarning)  # On forking beside threads.
        pid = os.fork()
    if not pid:
        try:
            os.environ["FLEETMETRICS_WORLD"] = "single"  # Or it counts as a helper of this process.
            work()
            os.write(say_done, b"x")
            signal.signal(signal.SIGALRM, signal.SIG_DFL)
            signal.alarm(60)
            while True:
                signal.pause()
        finally:
            os._exit(1)
    try:
        os.close(say_done)
        assert os.read(done, 1) == b"x"
        yield pid
    finally:
        os.close(done)
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)
        os.waitpid(pid, 0)


def on_another_host():
    """For `work`: the process then claims to run elsewhere."""
    name = os.uname()
    os.uname = lambda: type(name)((name[0], "elsewhere", *name[2:]))
