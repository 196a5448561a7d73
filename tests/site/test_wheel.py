import subprocess
import sys
import zipfile

from tests.support.site import ROOT


def test_wheel_carries_every_file_and_serves_styled_pages_from_elsewhere(site, monkeypatch):
    build = [sys.executable, "-m", "hatchling", "build", "-t", "wheel", "-d", site.folder]
    subprocess.run(build, cwd=ROOT, check=True, capture_output=True)
    installed = site.folder / "installed"
    with zipfile.ZipFile(next(site.folder.glob("*.whl"))) as wheel:
        wheel.extractall(installed)

    places = {name: name for name in ["logops", "pipeline", "scheduling"]}
    for source, place in (places | {"templates": "logops/templates"}).items():
        for path in (ROOT / source).rglob("*.*"):
            if path.suffix != ".pyc" and not path.name.startswith("."):
                assert (installed / place / path.relative_to(ROOT / source)).exists()

    monkeypatch.chdir(installed)  # First on the path, so it wins over an editable install.
    site.program = [sys.executable, "-c", "from logops.cli import main; main()"]
    site.up(command="web")

    assert "/static/logops/theme.css" in site.get("/")[1]
    for sheet in ["logops/theme.css", "admin/css/base.css", "rest_framework/css/default.css"]:
        assert site.get(f"/static/{sheet}")[0] == 200
