"""Spectra from parameters, by a saved default emulator: python emulate.py MODEL_FOLDER rows.csv out.npy"""

import json
import sys

import numpy as np
from safetensors.numpy import load_file

model, saved = json.load(open(f"{sys.argv[1]}/model.json")), load_file(f"{sys.argv[1]}/model.safetensors")
rows = np.genfromtxt(sys.argv[2], delimiter=",", names=True, ndmin=1)
x = np.column_stack([np.log10(rows[p["name"]]) if p["log"] else rows[p["name"]] for p in model["inputs"]])
assert [step["operation"] for step in model["input_scaler"]] == ["affine"], "not a default emulator"
x = (x - saved["inputs.0.offset"]) * saved["inputs.0.scale"]
dense = (lambda x, n=n: x @ saved[f"layers.{n}.weight"] + saved[f"layers.{n}.bias"] for n in range(99))
for layer in model["learner"]["network"]["layers"]:
    assert layer["activation"] == "silu"
    h = next(dense)(x)
    h *= (1 + np.tanh(h / 2)) / 2
    x = x + next(dense)(h) if layer["residual"] else h
x = next(dense)(x)
for i, step in reversed(list(enumerate(model["target_scaler"]))):
    s = {name.split(".")[2]: array for name, array in saved.items() if name.startswith(f"targets.{i}.")}
    assert step["operation"] in ("components", "log", "asinh"), f"{step['operation']} is in no default recipe"
    x = x @ s["inverse"] + s["offset"] if "inverse" in s else x
    x = 10**x if "floor" in s else x
    x = np.sinh(x) * s["softening"] if "softening" in s else x
np.save(sys.argv[3], x)
