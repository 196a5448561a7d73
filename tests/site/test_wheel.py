import subprocess
import sys
import zipfile
from importlib import metadata

from packaging.requirements import Requirement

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


def installed_with(lines, extras=("",)):
    """The names of the distributions that these requirements bring."""
    for each in map(Requirement, lines):
        if not each.marker or any(each.marker.evaluate({"extra": extra}) for extra in extras):
            yield metadata.distribution(each.name).name
            yield from installed_with(metadata.requires(each.name) or [], ("", *each.extras))


def test_the_brokers_and_the_site_load_with_the_listed_requirements_alone(site):
    lines = (ROOT / "requirements.txt").read_text().splitlines()
    present = {"logops", *installed_with(line for line in lines if line[:1].isalpha())}
    absent = [
        module
        for module, owners in metadata.packages_distributions().items()
        if present.isdisjoint(owners)
    ]
    program = (
        f"import sys; sys.modules.update(dict.fromkeys({absent}));"
        "from logops.cli import load_django; load_django();"
        "import kombu.transport.pyamqp, kombu.transport.redis, logops.celery, logops.urls"
    )
    subprocess.run([sys.executable, "-c", program], cwd=ROOT, env=site.env, check=True)
