"""The page shows a linkage unit or a home that is behind, and leads through the repair."""

import shutil

import data_owner
from tests.servers import Server
from tests.system.page.test_holding_back import FIRST, Project
from tests.system.relay import Relay


def put_back(backup, folder):
    shutil.rmtree(folder)
    shutil.copytree(backup, folder)


def test_a_restored_unit_and_an_old_home_are_repaired_and_an_export_waits_for_the_unit(owner, tmp_path):
    with Server(tmp_path / "unit") as server, Relay(server.url) as relay:
        study = Project(tab := owner("registry", is_open=False), server, relay, standing=True)
        study.link_both()
        assert server.command("backup", tmp_path / "backup").returncode == 0
        shutil.copytree(study.home, tmp_path / "old-home")
        data_owner.withdraw(["R1"], home=study.home)
        keys = data_owner.link(None, home=study.home).rows

        server.kill()
        study.open()
        tab.press("Export")
        tab.press("first.csv")
        tab.fill({"Recipient": "A team"})
        tab.tick("admitted")
        tab.press("Export")
        tab.sees("Nothing was exported")
        tab.tick("Export without asking")
        tab.press("Export")
        tab.sees("It is saved as")

        put_back(tmp_path / "backup", server.data_dir)
        server.start()
        study.open()
        tab.sees("The linkage unit is out of date")
        tab.press("Send it again")
        tab.sees("Download the report")
        assert data_owner.link(None, home=study.home).rows.equals(keys)

        tab.ui.kill()
        put_back(tmp_path / "old-home", study.home)
        tab.ui.start()
        study.open()
        tab.sees("This copy of the project is out of date")
        for name in ("Choose a file of all your rows", "first.csv", "Continue", "Send the top-up", "Show what would"):
            tab.press(name)
        tab.sees(f"{FIRST.height - 1} are unchanged")
        tab.press("Encode and send")
        tab.sees("Download the report")
        assert data_owner.link(None, home=study.home).rows.equals(keys)
