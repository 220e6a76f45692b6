"""Parameters from spectra, by a saved default network: python predict.py MODEL_FOLDER spectra.npy"""

import json
import sys

import numpy as np
from safetensors.numpy import load_file

model, saved = json.load(open(f"{sys.argv[1]}/model.json")), load_file(f"{sys.argv[1]}/model.safetensors")
x = np.atleast_2d(np.load(sys.argv[2]))
for i, step in enumerate(model["input_scaler"]):  # a step's arrays say what it does
    s = {name.split(".")[2]: array for name, array in saved.items() if name.startswith(f"inputs.{i}.")}
    assert s or step["operation"] == "identity", f"{step['operation']} is in no default recipe"
    x = np.log10(np.maximum(x, s["floor"])) if "floor" in s else x
    x = np.arcsinh(x / s["softening"]) if "softening" in s else x
    fit = x @ s["basis"].T @ s["basis"] if "basis" in s else 0
    x = (x - fit) * np.log(10) * 10**fit if step["operation"] == "remove-power-law" else x - fit
    x = (x - s["offset"]) @ s["matrix"] if "matrix" in s else (x - s.get("offset", 0)) * s.get("scale", 1)
dense = (lambda x, n=n: x @ saved[f"layers.{n}.weight"] + saved[f"layers.{n}.bias"] for n in range(99))
for layer in model["learner"]["network"]["layers"]:
    assert layer["activation"] == "silu"
    h = next(dense)(x)
    h *= (1 + np.tanh(h / 2)) / 2
    x = x + next(dense)(h) if layer["residual"] else h
assert [step["operation"] for step in model["target_scaler"]] == ["affine"], "not a network of parameters"
x = next(dense)(x) / saved["targets.0.scale"] + saved["targets.0.offset"]
for target, values in zip(model["targets"], x.T, strict=True):
    print(target["name"], *(10**values if target["log"] else values))
