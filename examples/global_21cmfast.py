"""The global signal of 21cmFAST 4.1 or later, as spinflip's `command` signal calls it."""

import sys

import numpy as np
import py21cmfast as p21c
from scipy.interpolate import CubicSpline

parameters_file, axis_file, out_file = sys.argv[1:]
rows = np.genfromtxt(parameters_file, delimiter=",", names=True, ndmin=1)
redshifts = 1420.405752 / np.loadtxt(axis_file, skiprows=1) - 1
nodes = p21c.get_logspaced_redshifts(min_redshift=redshifts.min(), max_redshift=35, z_step_factor=1.02)

signals = []
for row in rows:
    # The spec's parameters have 21cmFAST's own names. One cell has no random field, so any seed will do.
    astrophysics = {name: float(row[name]) for name in row.dtype.names}
    inputs = p21c.InputParameters.from_template("Park19", random_seed=1, node_redshifts=nodes, **astrophysics)
    millikelvin = p21c.run_global_evolution(inputs).quantities["brightness_temp"]
    signals.append(CubicSpline(nodes[::-1], millikelvin[::-1])(redshifts))
np.save(out_file, signals)
