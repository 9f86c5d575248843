"""OpenTelemetry providers that export to a file, as the `sitecustomize` of a process.

That is how `opentelemetry-instrument`, or a machine's monitoring agent, configures a program that knows nothing of it.
"""

import os
import shutil
from pathlib import Path

from opentelemetry import metrics, trace

PROBE = "the exporter works"


def exporting_to(file):
    """The variables under which a Python process exports its spans, and the names of its metrics, to this file."""
    folder = file.with_name("site")
    folder.mkdir()
    shutil.copy(__file__, folder / "sitecustomize.py")
    paths = os.pathsep.join(filter(None, [str(folder), os.environ.get("PYTHONPATH")]))
    return {"PYTHONPATH": paths, "EXPORT_TO": str(file), "FASTAPI_OTEL_AUTO_CONFIGURE": "true"}


def exported(file):
    return set(file.read_text().splitlines())


def _export(line):
    with Path(os.environ["EXPORT_TO"]).open("a") as file:
        file.write(f"{line}\n")


class _Tracer(trace.NoOpTracer):
    def start_span(self, name, *args, **kwargs):
        _export(f"{name} {kwargs.get('attributes') or ''}".strip())
        return super().start_span(name, *args, **kwargs)


class _Tracers(trace.TracerProvider):
    def get_tracer(self, *_, **__):
        return _Tracer()


class _Meters(metrics.MeterProvider):
    def get_meter(self, name, *_, **__):
        _export(f"metrics of {name}")
        return metrics.NoOpMeter(name)


if __name__ == "sitecustomize":
    trace.set_tracer_provider(_Tracers())
    metrics.set_meter_provider(_Meters())
    trace.get_tracer(__name__).start_span(PROBE)
