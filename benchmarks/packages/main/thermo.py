"""thermo: equations of state and activity coefficients."""

from packages import at
from thermo import NRTL, PR, PRMIX, UNIQUAC


@at(400.0, 1e6, 0.2975)
def peng_robinson(p):
    return PR(Tc=507.6, Pc=3025000.0, omega=p[2], T=p[0], P=p[1]).H_dep_l


@at(115.0, 1e6, 0.03)
def mixture_fugacity(p):
    state = PRMIX(
        T=p[0],
        P=p[1],
        Tcs=[126.1, 190.6],
        Pcs=[33.94e5, 46.04e5],
        omegas=[0.04, 0.011],
        zs=[0.5, 0.5],
        kijs=[[0.0, p[2]], [p[2], 0.0]],
    )
    return state.fugacities_l[0]


@at(343.15, 0.252, -61.0, 673.0)
def nrtl(p):
    model = NRTL(T=p[0], xs=[p[1], 1 - p[1]], tau_bs=[[0.0, p[2]], [p[3], 0.0]], alpha_cs=[[0.0, 0.297], [0.297, 0.0]])
    return model.gammas()[0]


@at(343.15, 0.252, -87.5, -55.3)
def uniquac(p):
    return UNIQUAC(
        T=p[0], xs=[p[1], 1 - p[1]], rs=[2.1055, 0.92], qs=[1.972, 1.4], tau_bs=[[0.0, p[2]], [p[3], 0.0]]
    ).GE()
