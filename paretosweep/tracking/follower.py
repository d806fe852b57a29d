"""The child process of `MlflowLogger`: it reads requests from standard input, and tries each until it succeeds."""

import json
import os
import queue
import re
import signal
import sys
import threading
import time
from typing import Any

from paretosweep.errors import redact

FIRST_PAUSE = 0.5  # seconds before a retry, which double
LONGEST_PAUSE = 4.0
RATE_LIMITED = re.compile(r"too many 429|error code 429|REQUEST_LIMIT_EXCEEDED")


def _read_requests(requests: queue.Queue[dict[str, Any]]) -> None:
    for line in sys.stdin:
        requests.put(json.loads(line))
    os._exit(0)  # the driver has gone


def _answer(**answer: Any) -> None:
    print(json.dumps(answer), file=sys.__stdout__, flush=True)


def main() -> None:
    signal.signal(signal.SIGTERM, signal.SIG_IGN)  # the driver gets it too, and then has the runs marked
    sys.stdout = sys.stderr  # what MLflow prints must not mix with the answers
    requests: queue.Queue[dict[str, Any]] = queue.Queue()
    threading.Thread(target=_read_requests, args=[requests], daemon=True).start()
    from paretosweep.tracking.runs import Runs  # slow, and the driver may end meanwhile

    first = requests.get()
    request = first
    runs = None
    pause = FIRST_PAUSE
    while True:
        try:
            if runs is None:
                runs = Runs(first["location"], first["uri"], _answer)
                runs.add_all()
            if "trial" in request:
                runs.add(request["trial"])
            if "finish" in request:
                runs.finish()
            elif requests.empty():
                runs.update_front()
        except Exception as error:
            _answer(trouble=redact(f"{type(error).__name__}: {error}")[:400])
            if RATE_LIMITED.search(str(error)):
                # MLflow's retries wait as long as the server asks. Until now they were off, to fail quickly.
                os.environ["MLFLOW_HTTP_REQUEST_MAX_RETRIES"] = "7"
            runs = None  # only MLflow knows which writes got through
            time.sleep(pause)
            pause = min(2 * pause, LONGEST_PAUSE)
        else:
            _answer(answered=request["number"])
            request = requests.get()
            pause = FIRST_PAUSE


if __name__ == "__main__":
    main()
