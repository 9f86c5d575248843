"""What an operator can set. The command line gives each a flag and a PIVOTLINK_ variable."""

from dataclasses import dataclass, field
from importlib.metadata import version
from pathlib import Path

from plumbing.cores import usable_cores

DAY = 86_400
RELEASE = version("pivotlink")


@dataclass(frozen=True)
class Settings:
    host: str = "127.0.0.1"
    port: int = 8400
    data_dir: Path = Path("pivotlink-data")
    database_url: str | None = field(default=None, repr=False)
    api_key: str | None = field(default=None, repr=False)
    tls_cert: Path | None = None
    tls_key: Path | None = None

    threads: int = usable_cores()
    scheduler: str | None = None
    lease_seconds: float = 10
    max_attempts: int = 5

    max_records: int = 50_000_000
    max_pairs: int = 50_000_000
    max_open_projects: int = 1_000
    requests_per_second: float = 200

    invitation_days: float = 7
    idle_days: float = 30
    result_days: float = 30
