"""pygfunction: geothermal boreholes."""

from packages import at
from pygfunction import boreholes, heat_transfer, pipes


@at(0.25, 0.015, 1e-3)
def pipe_convection(p):
    return pipes.convective_heat_transfer_coefficient_circular_pipe(p[0], p[1], p[2], 998.0, 0.6, 4180.0, 1e-6)


@at(0.015, 0.02, 0.4)
def pipe_conduction(p):
    return pipes.conduction_thermal_resistance_circular_pipe(p[0], p[1], p[2])


@at(150.0, 5.0, 1e-6)
def finite_line_source(p):
    first, second = boreholes.Borehole(p[0], 4.0, 0.075, 0.0, 0.0), boreholes.Borehole(p[0], 4.0, 0.075, p[1], 0.0)
    return heat_transfer.finite_line_source(3e8, p[2], first, second)


@at(0.05, 2.0, 1.0)
def multipole_resistances(p):
    return pipes.thermal_resistances([(-p[0], 0.0), (p[0], 0.0)], 0.02, 0.075, p[1], p[2], 0.1, J=1)[0][0, 0]
