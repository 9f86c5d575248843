"""The folders mirror the packages. `system` runs real processes, and `releases` holds us to past releases."""

from pathlib import Path

ROOT = Path(__file__).resolve().parents[1]
