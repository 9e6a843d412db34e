"""Reading a report back, and small runs to report on."""

import base64
import csv
from functools import cache
from html.parser import HTMLParser
from xml.etree import ElementTree

import numpy as np

import spdebayes

LINEAR = {"kind": "linear", "n": 100, "modes": 16, "prior": "k**-2", "noise": "k**-2", "truth": "k**-2"}
BASIS = {"basis": "sqrt(2)*cos((k-0.5)*pi*x)"}
SPDE = {"kind": "spde", "chains": 512, "step": 0.25, "thin": 4, "draws": 30}
TOO_SHORT = SPDE | {"step": 0.001}


class ReadPage(HTMLParser):
    """The elements and the text of a page, and the text in each of its plots."""

    def __init__(self, path):
        super().__init__()
        self.tags, self.links, self.lines, self.plots = [], [], [], {}
        self.feed(path.read_text(encoding="utf-8"))
        self.text = "\n".join(self.lines)

    def handle_starttag(self, tag, attributes):
        attributes = dict(attributes)
        self.tags.append(tag)
        self.links += [attributes[key] for key in ("src", "href") if key in attributes]
        if tag == "figure":
            self._figure = attributes["id"]
        if tag == "img":
            svg = ElementTree.fromstring(base64.b64decode(attributes["src"].split(",")[1]))
            self.plots[self._figure] = [node.text for node in svg.iterfind(".//{*}text")]

    def handle_data(self, data):
        if data.strip() and self.tags[-1] not in ("style", "title"):
            self.lines.append(data.strip())


def read_csv(path):
    with path.open(encoding="utf-8", newline="") as file:
        return list(csv.DictReader(file))


def linear_run(sampler=SPDE, output=None, modes=None, **model):
    spec = {"model": LINEAR | model, "sampler": sampler, "output": {"modes": modes}}
    return spdebayes.run(spec, output)


def regression_run(table, **model):
    x, y = list(table)
    fixed = {"kind": "regression", "modes": 24, "noise": 0.1, "amplitude": 1.0}
    return spdebayes.run({"model": fixed | {"data": table, "x": x, "y": y} | model})


def wave(rows=80):
    rng = np.random.default_rng(0)
    x = rng.uniform(10, 16, rows)
    return x, np.sin(x) + 0.1 * rng.standard_normal(rows)


@cache
def linear_study():
    return spdebayes.study({"model": LINEAR, "study": {"n": [100, 1000, 10000], "replicates": 100}})
