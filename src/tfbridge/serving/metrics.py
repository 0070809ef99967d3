"""Prometheus metrics. Their labels are names from the configuration, never text from a request."""

import re
from collections.abc import Callable
from functools import cache

from prometheus_client import CollectorRegistry, Counter, Gauge, Histogram, ProcessCollector
from prometheus_client.exposition import generate_latest

from tfbridge.serving.status import Code

CONTENT_TYPE = "text/plain; version=0.0.4; charset=utf-8"

_MICROSECONDS = [100 * 2**each for each in range(20)]
# The library ends a counter's name in `_total`, and dashboards know it without.
_SUFFIXED = re.compile(rb"^((?:# \w+ )?:tensorflow:serving:request_count)_total", re.MULTILINE)


class Metrics:
    """Request counts and latencies under TensorFlow Serving's names, and the queue's length."""

    def __init__(self, queue_length: Callable[[], int]) -> None:
        self._registry = registry = CollectorRegistry()
        ProcessCollector(registry=registry)
        count = Counter(
            ":tensorflow:serving:request_count",
            "Inference requests.",
            ["model_name", "status"],
            registry=registry,
        )
        latency = Histogram(
            ":tensorflow:serving:request_latency",
            "Microseconds to answer an inference request.",
            ["model_name", "API", "entrypoint"],
            registry=registry,
            buckets=_MICROSECONDS,
        )
        self._counter = cache(count.labels)
        self._histogram = cache(latency.labels)
        queued = Gauge("tfbridge_queued_requests", "Calls awaiting a worker.", registry=registry)
        queued.set_function(queue_length)

    def record(self, model: str, api: str, entrypoint: str, code: Code, seconds: float) -> None:
        self._counter(model, code.name).inc()
        if code is Code.OK:
            self._histogram(model, api, entrypoint).observe(seconds * 1e6)

    def text(self) -> bytes:
        return _SUFFIXED.sub(rb"\1", generate_latest(self._registry))
