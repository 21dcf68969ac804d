"""ASE: potentials, geometry, equations of state and thermochemistry."""

import numpy as np
from ase import Atoms, eos, geometry
from ase.calculators.lj import LennardJones
from ase.thermochemistry import HarmonicThermo
from packages import at

PLACES = np.array([[0.0, 0.0, 0.0], [1.1, 0.1, 0.0], [0.4, 1.0, 0.2], [0.5, 0.4, 1.0]])
VOLUMES = np.linspace(14.0, 19.0, 9)


@at(1.05, 0.98, 1.1)
def lennard_jones(p):
    atoms = Atoms("Ar4", positions=PLACES * p)
    atoms.calc = LennardJones(sigma=1.0, epsilon=1.0, rc=3.0)
    return atoms.get_potential_energy()


@at(1.05, 0.98, 1.1)
def dihedral(p):
    return geometry.get_dihedrals(*np.diff(PLACES * p, axis=0)[:, None])[0]


@at(-3.7, 0.6, 4.5, 16.4)
def birch_murnaghan(p):
    return np.sum((eos.birchmurnaghan(VOLUMES, p[0], p[1], p[2], p[3]) + 3.6) ** 2)


@at(0.02, 0.05, 0.11, 300.0)
def harmonic_free_energy(p):
    return HarmonicThermo(p[:3]).get_helmholtz_energy(p[3], verbose=False)


@at(3.1, 4.2, 5.0, 80.0, 95.0, 105.0)
def cell_volume(p):
    return np.linalg.det(geometry.cellpar_to_cell(p))
