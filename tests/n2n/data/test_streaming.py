import numpy as np
import pytest
import pytorch_lightning as pl
import torch

from illposed.core.fitting import recipe
from illposed.n2n.config import ImagesConfig
from illposed.n2n.data import photos as photo_files
from illposed.n2n.data import streaming
from illposed.n2n.data.pairs import BatchSpec


@pytest.fixture
def many(photos, monkeypatch):
    """A folder that is too large for a memory of ten photographs."""
    monkeypatch.setattr(photo_files, "MOST_IN_MEMORY", 10 * 40 * 52 * 3)
    monkeypatch.setattr(streaming, "MOST_BUFFERED", 5)
    return photos("many", range(30))


def test_a_large_folder_is_split_as_a_small_one_is_and_is_listed_once(many, monkeypatch):
    streamed, loaded = (ImagesConfig(path=many, stream=stream).build() for stream in (None, False))
    assert isinstance(streamed.train.images, streaming.PhotoStream) and streamed.reads_late
    assert isinstance(loaded.train.images, list)
    assert streamed.history == loaded.history
    np.testing.assert_array_equal(*(next(iter(data.test)).noisy for data in (streamed, loaded)))
    monkeypatch.setattr(photo_files, "read_rgb", None)
    assert ImagesConfig(path=many).build().history == loaded.history


def test_the_buffer_stays_small_passes_over_every_photograph_and_depends_on_the_batch_alone(many):
    images = photo_files.read_folder(many)
    stream, seen = streaming.PhotoStream(images, workers=0), set()
    for number in range(14):
        buffered = stream.buffered(BatchSpec(2, 16, key=(0, number)))
        seen |= {each.numpy().tobytes() for each in buffered}
        assert len(stream.buffer) == 5
    assert len(seen) == 30
    for seed, workers in ((0, 2), (1, 0)):
        fresh = streaming.PhotoStream(images, workers).buffered(BatchSpec(2, 16, key=(seed, 13)))
        assert torch.stack(fresh).equal(torch.stack(buffered)) == (seed == 0)


def test_a_streamed_run_resumes_exactly(many, fit):
    class Save(pl.Callback):
        def on_train_batch_end(self, trainer, *batch):
            if trainer.global_step == 3:
                trainer.save_checkpoint("third.ckpt")

    config, data = recipe("n2n/best", widths=[4, 4], crop=16), ImagesConfig(path=many).build()
    unbroken, resumed = fit(config.build(data, 0), data, 7, callbacks=[Save()]), config.build(data, 0)
    quiet = {"logger": False, "enable_checkpointing": False, "enable_progress_bar": False}
    trainer = pl.Trainer(accelerator="cpu", max_steps=7, limit_val_batches=0, **quiet)
    trainer.fit(resumed, datamodule=data, ckpt_path="third.ckpt", weights_only=True)
    torch.testing.assert_close(resumed.state_dict(), unbroken.state_dict(), rtol=0, atol=0)
