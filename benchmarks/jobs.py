"""`python jobs.py UNIT COUNT` prints the seconds that a predictor takes for that many units of synthetic data.

Each unit has a function, which prepares the data and returns the work that is to be timed.
"""

import sys
import time

import numpy as np

from illposed.core.fitting import fit, recipe
from illposed.core.io.places import outputs_root
from illposed.lab.startup import hasten

generator = np.random.default_rng(0)


def spectra(count):
    """The paper's MDN, briefly trained, and that many spectra for it."""
    from illposed.mdn.predict import TablePredictor
    from illposed.water.config import Reflectance, SimulatedConfig

    data = SimulatedConfig(targets=["Chla"], recogniser=Reflectance()).build()
    predictor = TablePredictor(fit(recipe("mdn/paper"), data, max_steps=300))
    return predictor, generator.choice(data.samples.train.x, count)


def rows(count):
    predictor, x = spectra(count)
    return lambda: predictor.answers(x)


def lines(count):
    predictor, x = spectra(count)
    np.savetxt(file := outputs_root() / "lines.csv", x, "%.6f", ",", header=",".join(predictor.features), comments="")
    return lambda: predictor.predict_files(file, file.with_stem("estimates"))


def queries(count):
    from illposed.ptmap.predict import TaskPredictor

    centres, labels = generator.normal(size=(100, 512)).astype(np.float32), np.arange(500 + count) % 100
    features = centres[labels] + 3 * generator.standard_normal((len(labels), 512), np.float32)
    task = {"support": features[:500], "labels": labels[:500], "queries": features[500:]}
    predictor = TaskPredictor(recipe("ptmap/best").build())
    return lambda: predictor.predict(task)


def pixels(count):
    from illposed.n2n.predict import ImagePredictor
    from illposed.n2n.task import Task

    predictor = ImagePredictor(recipe("n2n/best").for_task(Task(kind="burst", channels=1)))
    image = generator.integers(4000, size=(count // 1500, 1500), dtype=np.uint16)
    return lambda: predictor.predict(image)


hasten()
work = {"rows": rows, "lines": lines, "queries": queries, "pixels": pixels}[sys.argv[1]](int(sys.argv[2]))
started = time.perf_counter()
work()
print(time.perf_counter() - started)
