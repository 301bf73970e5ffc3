"""The docs are run. To try one page: scripts/test -m slow tests/test_docs.py -k tutorials/mdn"""

import importlib
import io
import pkgutil
import re
import shutil
import subprocess
import tarfile
import tomllib
from pathlib import Path

import pytest
import yaml

from illposed.lab.config.validation import validate
from illposed.lab.sweeps.space import SearchConfig, read_space
from illposed.lab.tables.spec import TableSpec

from .docs import stand_ins
from .docs.pages import fences, first_missing
from .docs.reader import Reader

ROOT = Path(__file__).parents[1]
PAGES = ["README.md", *sorted(file.relative_to(ROOT).as_posix() for file in ROOT.glob("docs/**/*.md"))]
RELEASE = "0a079036fb54292d098d0eb74340b16ff0483a54"  # the commit of version 0.1.0
RELEASED_PAGES = ["README.md"] + [
    f"docs/{name}.md" for name in ("extending", "mdn", "mdn-results", "n2n", "n2n-results", "ptmap", "sweeps", "water")
]


def read(page, root=ROOT):
    return (root / page).read_text(encoding="utf-8")


def has_code(page):
    return any(fence.language in ("sh", "console", "python") for fence in fences(read(page)))


@pytest.fixture
def outputs_name():
    return "outputs"


@pytest.fixture(scope="session")
def made_up(tmp_path_factory):
    folder = tmp_path_factory.mktemp("stand-ins")
    stand_ins.write_own_files(folder / "own")
    stand_ins.write_named_sets(folder / "named")
    return folder


@pytest.fixture
def reader(cli, monkeypatch):
    reader = Reader(cli, monkeypatch)
    yield reader
    reader.forget_own_modules()


@pytest.fixture
def follow(reader, made_up, monkeypatch):
    """Follows a page. A tutorial starts in an empty folder, and any other page among the stand-ins."""

    def follow(page, root=ROOT):
        monkeypatch.setenv("ILLPOSED_DATA", str(made_up / "named"))
        if "tutorials/" not in page:
            shutil.copytree(made_up / "own", reader.folder, dirs_exist_ok=True)
            shutil.copytree(root / "examples", "examples")
            monkeypatch.syspath_prepend(reader.folder / "examples" / "deblur")  # in place of `pip install`
        reader.follow(read(page, root))
        return reader.namespace

    return follow


@pytest.fixture(scope="session")
def release(tmp_path_factory):
    """A folder with the docs and examples of version 0.1.0."""
    command = ["git", "archive", RELEASE, "README.md", "docs", "examples"]
    archive = shutil.which("git") and subprocess.run(command, cwd=ROOT, capture_output=True, check=False).stdout
    if not archive:
        pytest.skip("needs the git history, back to version 0.1.0")
    folder = tmp_path_factory.mktemp("release")
    with tarfile.open(fileobj=io.BytesIO(archive)) as files:
        for member in filter(tarfile.TarInfo.isfile, files):
            (folder / member.name).parent.mkdir(parents=True, exist_ok=True)
            (folder / member.name).write_bytes(files.extractfile(member).read())
    return folder


@pytest.mark.slow
@pytest.mark.parametrize("page", list(filter(has_code, PAGES)))
def test_a_page_does_what_it_says(follow, page):
    follow(page)


@pytest.mark.slow
@pytest.mark.parametrize("name", [page.removeprefix("docs/").removesuffix(".md") for page in RELEASED_PAGES])
def test_a_released_page_still_works(follow, release, name):
    defined = follow("README.md" if name == "README" else f"docs/{name}.md", release)
    if name == "mdn":
        assert defined["estimates"].Chla_estimate.gt(0).sum() == 150
    elif name == "n2n":
        assert defined["denoised"].mean() == pytest.approx(30, rel=0.02)
    elif name == "ptmap":
        assert defined["labels"].tolist() == ["dog", "cat"]
        assert defined["losses"][-1] < 0.2 * defined["losses"][0]


def names_in(root):
    """The dotted names in the pages' prose, less the groups of entry points, which look like them."""
    text = "".join(read(file, root) for file in [root / "README.md", *root.glob("docs/**/*.md")])
    groups = tomllib.loads(read("pyproject.toml"))["project"]["entry-points"]
    return set(re.findall(r"`(illposed(?:\.\w+)+)(?:\([^`]*\))?`", text)) - set(groups)


def test_the_names_in_the_docs_exist():
    for name in names_in(ROOT):
        pkgutil.resolve_name(name)


def test_the_names_in_the_released_docs_still_exist(release):
    for name in names_in(release):
        pkgutil.resolve_name(name)


def test_the_reference_is_up_to_date(monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "docs" / "tools")
    assert not importlib.import_module("reference").out_of_date(), "Run `scripts/docs reference`."


def test_the_searches_and_tables_in_the_docs_are_valid():
    shown = [yaml.safe_load(each.text) for page in PAGES for each in fences(read(page)) if each.language == "yaml"]
    searches = [each for each in shown if "space" in each]
    tables = [each for each in shown if "rows" in each]
    assert searches and tables
    for search in searches:
        assert read_space(validate(SearchConfig, search, "search").space)
    for table in tables:
        assert validate(TableSpec, table, "table").rows


@pytest.mark.parametrize(
    ("shown", "missing"),
    [
        (["psnr 29.1 ± 0.4", "...", "outputs/runs/0123456789ab"], None),
        (["psnr ... dB", "─────", ".../runs/ffffffffffff"], None),
        (["outputs/runs/0123456789ab", "psnr 29.1"], "psnr 29.1"),
        (["ssim 0.9"], "ssim 0.9"),
        (["psnr 29.1 ± 0.4 %"], "psnr 29.1 ± 0.4 %"),
    ],
)
def test_only_numbers_ids_and_dots_may_differ_from_the_real_output(shown, missing):
    printed = "psnr    -1,031.25 ± 3 dB\nssim nan\n──\n/home/me/outputs/runs/4be1c0de77aa\n"
    assert first_missing(shown, printed) == missing


@pytest.mark.parametrize(
    ("page", "complaint"),
    [
        ('```yaml title="a/b.yaml"\nfive\n```\n```console\n$ cat a/b.yaml\nsix\n```', "not printed"),
        ("```console\n$ cat absent\n```", "exited with 1"),
        ("```console\n$ echo error: none\nerror: none\n```", "exited with 0"),
        ("```sh\nillposed predict absent new.csv -o out.csv\n```", "exited with 1"),
        ("```python\nfive = 5\n```\n```python\nassert five == 6, 'not six'\n```", "not six"),
    ],
)
def test_a_page_that_is_wrong_fails(reader, page, complaint):
    with pytest.raises(AssertionError, match=complaint):
        reader.follow(page)
