from tests.linkage_unit import rest
from tests.linkage_unit.api.telemetry import PROBE, exported, exporting_to
from tests.servers import Server


def test_an_exporter_on_the_machine_gets_nothing(tmp_path):
    file = tmp_path / "exported.txt"
    with Server(tmp_path / "unit", env=exporting_to(file)) as server:
        assert rest.join(rest.invite(server)[1]).token
        assert rest.http.get(f"{server.url}/v1/projects/unknown").is_client_error
    assert exported(file) == {PROBE}
