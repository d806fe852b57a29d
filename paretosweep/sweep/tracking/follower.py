"""The child process of `Mirror`: it reads requests from standard input, and tries each until it succeeds."""

import json
import os
import queue
import sys
import threading
import time
from typing import Any

from paretosweep.errors import redact


def main() -> None:
    inbox: queue.Queue[dict[str, Any]] = queue.Queue()
    out, sys.stdout = sys.stdout, sys.stderr

    def listen() -> None:
        for line in sys.stdin:
            inbox.put(json.loads(line))
        os._exit(0)  # the driver has gone

    def say(**message: Any) -> None:
        print(json.dumps(message), file=out, flush=True)

    threading.Thread(target=listen, daemon=True).start()
    from paretosweep.sweep.tracking.runs import Runs

    first = request = inbox.get()
    runs, pause = None, 0.25
    while True:
        try:
            if runs is None:  # also after a failure: only MLflow knows which writes got through
                runs = Runs(first["location"], first["uri"], say)
                runs.add_all()
            if "trial" in request:
                runs.add(request["trial"])
            if "finish" in request:
                runs.finish()
            elif inbox.empty():
                runs.update_front()
        except Exception as error:
            say(trouble=redact(f"{type(error).__name__}: {error}")[:400])
            runs, pause = None, min(2 * pause, 4)
            time.sleep(pause)
        else:
            say(answered=request["number"])
            request, pause = inbox.get(), 0.25


if __name__ == "__main__":
    main()
