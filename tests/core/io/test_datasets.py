"""The download path, against a loopback server that holds small archives in the publishers' layouts."""

import functools
import gzip
import hashlib
import io
import tarfile
import threading
import zipfile
from dataclasses import replace
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer

import numpy as np
import pandas as pd
import pytest
from PIL import Image

from illposed.core.errors import UserError
from illposed.core.io.places import data_root
from illposed.n2n.data.datasets import BSD300, KODAK
from illposed.ptmap.data.datasets import CIFAR_FS
from illposed.water.data.datasets import GLORIA, GLORIA_KEPT, MACIEL, NOMAD


@pytest.fixture
def publish(tmp_path, outputs):
    (tmp_path / "served").mkdir()
    server = ThreadingHTTPServer(
        ("127.0.0.1", 0), functools.partial(SimpleHTTPRequestHandler, directory=tmp_path / "served")
    )
    threading.Thread(target=server.serve_forever, args=(0.01,)).start()

    def serve(named, content, checksum=None, **changes):
        (tmp_path / "served" / "file").write_bytes(content)
        return replace(named, downloads={f"http://127.0.0.1:{server.server_port}/file": checksum}, **changes)

    yield serve
    server.shutdown()
    server.server_close()


def tar_of(files):
    with tarfile.open(fileobj=(content := io.BytesIO()), mode="w:gz") as archive:
        for name, data in files.items():
            member = tarfile.TarInfo(name)
            member.size = len(data)
            archive.addfile(member, io.BytesIO(data))
    return content.getvalue()


def test_cifar_is_split_by_class(publish):
    pixels = np.random.default_rng(0).integers(0, 256, (3, 32, 32), np.uint8)
    records = b"".join(bytes([0, fine]) + pixels.tobytes() for fine in range(3))
    files = {"train.bin": records, "test.bin": records, "fine_label_names.txt": b"apple\nbaby\nbeaver\n"}
    archive = tar_of({f"cifar-100-binary/{name}": data for name, data in files.items()})
    named = publish(CIFAR_FS, archive, f"md5:{hashlib.md5(archive).hexdigest()}", counts={"*/*/*.png": 6})
    for name in ("base/apple/000.png", "novel/baby/001.png", "val/beaver/001.png"):
        np.testing.assert_array_equal(Image.open(named.folder() / name), pixels.transpose(1, 2, 0))


def test_an_archive_writes_nothing_but_its_images(publish, tmp_path):
    archive = tar_of({"BSDS300/images/train/1.jpg": b"a", "BSDS300/images/train/../../../../../2.jpg": b"b"})
    folder = publish(BSD300, archive, counts={"train/*.jpg": 1}).folder()
    assert list(tmp_path.rglob("*.jpg")) == [folder / "train" / "1.jpg"]


@pytest.mark.parametrize("with_responses", [False, True])
def test_gloria_is_convolved_to_each_sensor(publish, with_responses):
    wavelengths = np.arange(350, 901)
    spectra = pd.DataFrame(
        [wavelengths, np.where(wavelengths < 780, wavelengths, np.nan)], columns=[f"Rrs_{nm}" for nm in wavelengths]
    )
    with zipfile.ZipFile(content := io.BytesIO(), "w") as archive:
        archive.writestr("GLORIA_2022/GLORIA_Rrs.csv", spectra.assign(GLORIA_ID=["a", "b"]).to_csv(index=False))
        archive.writestr(
            "GLORIA_2022/GLORIA_meta_and_lab.csv",
            pd.DataFrame(dict.fromkeys(GLORIA_KEPT, 1) | {"GLORIA_ID": ["b", "a"]}).to_csv(),
        )
    if with_responses:
        (data_root() / "responses").mkdir(parents=True)
        rows = "".join(f"{nm},{nm - 10},0\n{nm},{nm},1\n{nm},{nm + 10},0\n" for nm in (443, 482, 564, 655, 865))
        (data_root() / "responses" / "L8_OLI.csv").write_text(f"band,wavelength,response\n{rows}", encoding="utf-8")
    folder = publish(GLORIA, content.getvalue()).folder()
    msi, oli = (pd.read_csv(folder / f"{sensor}.csv", index_col="GLORIA_ID") for sensor in ("msi", "oli"))
    assert (msi.Rrs_783["a"], msi.Rrs_740["b"]) == pytest.approx((782.8, 740.5), abs=0.01)
    assert np.isnan(msi.Rrs_783["b"])
    assert oli.Rrs_561["a"] == pytest.approx(564 if with_responses else 561.3, abs=0.01)


def test_maciels_numbered_bands_get_their_wavelengths(tmp_path):
    for count in (9, 5, 19):
        bands = {f"B{band}": [band / 1000, 0] for band in range(1, count + 1)}
        labels = dict.fromkeys(["id", "local", "chla", "tss", "secchi", "acdom440", "local_year_month"], 2)
        pd.DataFrame({"station_id": "a", "V1": 7} | bands | labels).to_csv(tmp_path / str(count))
    MACIEL.prepare([tmp_path / name for name in ("9", "5", "19")], tmp_path)
    msi, oli, olci = (pd.read_csv(tmp_path / f"{sensor}.csv") for sensor in ("msi", "oli", "olci"))
    assert (msi.Rrs_842[0], oli.Rrs_443[0], olci.Rrs_900[0], olci.Secchi_depth[0]) == (0.008, 0.001, 0.019, 2)
    assert np.isnan(oli.Rrs_443[1])


def test_nomads_own_file_gives_the_prepared_table(publish, real_data):
    original = gzip.decompress((real_data / "water/nomad/nomad_seabass_v2.a_2008200.txt.gz").read_bytes())
    ours = pd.read_csv(publish(NOMAD, original).folder() / "nomad.csv")
    pd.testing.assert_frame_equal(ours, pd.read_csv(real_data / "water/nomad/nomad.csv")[ours.columns], rtol=1e-4)


@pytest.mark.parametrize(("named", "checksum"), [(CIFAR_FS, f"md5:{0:032}"), (BSD300, None), (KODAK, None)])
def test_a_bad_download_leaves_nothing_and_says_what_to_put_where(publish, named, checksum):
    with pytest.raises(UserError, match=f"put .* in .*{named.name}"):
        publish(named, tar_of({"a": bytes(999)})[:40], checksum).folder()
    assert not [path for path in data_root().iterdir() if path.is_dir()]


def test_a_prepared_folder_is_used_as_it_is(outputs):
    (data_root() / "kodak").mkdir(parents=True)
    offline = replace(KODAK, downloads={})
    with pytest.raises(UserError, match="should hold"):
        offline.folder()
    (data_root() / "kodak" / "a.png").touch()
    assert offline.folder() == data_root() / "kodak"
