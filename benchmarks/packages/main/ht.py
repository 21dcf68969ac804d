"""ht: correlations for heat transfer."""

import ht
from packages import at


@at(1e5, 1.2, 1e-4)
def internal_convection(p):
    return ht.Nu_conv_internal(Re=p[0], Pr=p[1], eD=p[2])


@at(5.2, 1.45, 3041.0)
def exchanger_effectiveness(p):
    return ht.effectiveness_NTU_method(
        mh=p[0], mc=p[1], Cph=1860.0, Cpc=1900.0, subtype="counterflow", Tci=15.0, Thi=130.0, UA=p[2]
    )["Q"]


@at(4.9, 0.011, 1.26)
def nucleate_boiling(p):
    return ht.Rohsenow(
        rhol=957.854,
        rhog=0.595593,
        mul=2.79e-4,
        kl=0.68,
        Cpl=4217.0,
        Hvap=2.257e6,
        sigma=0.0589,
        Te=p[0],
        Csf=p[1],
        n=p[2],
    )


@at(0.057, 3.8e-4, 200.0, 58.0)
def fin_efficiency(p):
    return ht.fin_efficiency_Kern_Kraus(0.0254, p[0], p[1], p[2], p[3])
