"""A point in the domain of each of SciPy's special functions that compile as calls of SciPy's own routines.

An int is an argument that counts only as a whole number.
"""

import numpy as np
from scipy.special import _ufuncs

Z = 0.7 + 0.4j
POINTS = {
    "jv yv iv kv ive kve jve yve": [(1.3, 2.1), (0.0, 0.6), (-0.4, Z), (2.0, -Z)],
    "hankel1 hankel2 hankel1e hankel2e": [(1.3, 2.1), (1.0, Z)],
    "yn kn expn": [(0, 0.8), (3, 2.1)],
    "wright_bessel log_wright_bessel besselpoly": [(0.6, 1.4, 0.8)],
    "_iv_ratio _iv_ratio_c _igam_fac agm owens_t powm1 poch _zeta": [(1.7, 2.2)],
    " ".join(f"_spherical_{kind}n{d}" for kind in "jyik" for d in ("", "_d")): [(0, 1.2), (2, Z)],
    "struve modstruve": [(1.3, 2.1), (1.0, 0.1)],
    "itstruve0 it2struve0 itmodstruve0 it2j0y0 it2i0k0": [(0.2,), (2.3,)],
    "itj0y0 iti0k0 kelvin ker kei kerp keip _scaled_exp1 _lanczos_sum_expg_scaled _factorial": [(1.4,)],
    "ber bei berp beip modfresnelp modfresnelm sindg cosdg tandg cotdg round zetac": [(1.4,), (-2.3,)],
    "airy airye dawsn erfi fresnel expi sici shichi wrightomega loggamma _sinpi _cospi": [(1.4,), (Z,), (-2 * Z,)],
    "airy sici shichi dawsn expi": [(-1.4,)],
    "exp1 spence _riemann_zeta": [(1.2,), (0.4,), (Z,)],
    "wofz erf erfc erfcx ndtr log_ndtr expm1 log1p psi gamma rgamma": [(Z,), (-3 * Z,)],
    "wofz dawsn": [(12 + 0.5j,), (-11 - 3j,)],
    "xlogy xlog1py elliprc": [(Z, 1 - 2j)],
    "voigt_profile": [(0.3, 1.1, 0.4), (9.0, 0.2, 0.3)],
    "itairy": [(0.1,), (-0.2,)],
    "radian": [(10.0, 20.0, 30.0)],
    "ndtri_exp _log1mexp _log1pmx _lgam1p ellipk ellipe": [(-0.6,)],
    "ellipk ellipe ellipkm1 kolmogorov kolmogi _kolmogc _kolmogci _kolmogp _cosine_cdf _cosine_invcdf": [(0.7,)],
    "ellipkinc ellipeinc ellipj": [(0.9, 0.6), (-5.2, 0.3)],
    "elliprc inv_boxcox inv_boxcox1p tklmbda": [(0.8, 0.3), (0.4, -0.7)],
    "elliprf elliprd elliprg": [(0.5, 1.2, 2.3), (Z, 1.2 + 0j, 2 - 1j)],
    "elliprj": [(0.5, 1.2, 2.3, 0.8), (0.5, 1.2, 2.3, -0.8)],
    "_lambertw": [(Z, 0, 1e-8), (-Z, -1, 1e-8)],
    "_gen_harmonic smirnov smirnovi _smirnovc _smirnovci _smirnovp pdtri mathieu_a mathieu_b": [(4, 0.33)],
    "_normalized_gen_harmonic": [(2, 4, 9, 1.3)],
    "hyp0f1": [(1.3, -0.8), (1.3, Z)],
    "hyp1f1": [(0.6, 1.3, -0.8), (-2.0, 1.3, Z)],
    "hyperu": [(0.6, 1.3, 0.8)],
    "hyp2f1": [(0.6, 1.3, 2.2, -0.4), (0.6, 1.3, 2.2, Z / 2)],
    " ".join(f"eval_{kind}" for kind in "legendre chebyt chebyu".split()): [(0, 0.3), (-3, 0.3), (3, -1.4), (2.0, Z)],
    "eval_legendre eval_chebyt eval_chebyu eval_chebyc eval_chebys eval_laguerre": [(2.4, 0.3)],
    "eval_sh_legendre eval_sh_chebyt eval_sh_chebyu eval_hermite eval_hermitenorm eval_laguerre": [(0, 0.3), (3, 0.3)],
    "eval_gegenbauer eval_genlaguerre": [(1, 0.8, 0.3), (4, 0.8, 0.3), (2.4, 0.8, 0.3)],
    "eval_jacobi eval_sh_jacobi": [(1, 1.8, 0.6, 0.3), (4, 1.8, 0.6, 0.3), (2.4, 1.8, 0.6, 0.3)],
    "lpmv": [(0, 2.4, 0.3), (1, 3.3, -0.3), (-2, 3.3, 0.3), (2, 3.3, 0.995)],
    "pbdv pbvv pbwa": [(0.7, 1.1)],
    "mathieu_cem mathieu_sem mathieu_modcem1 mathieu_modcem2 mathieu_modsem1 mathieu_modsem2": [(2, 1.5, 0.8)],
    "pro_cv obl_cv": [(1, 2, 1.5)],
    "pro_ang1 obl_ang1": [(1, 2, 1.5, 0.4)],
    "pro_rad1 obl_rad1 pro_rad2 obl_rad2": [(1, 2, 1.5, 2.6)],
    "pro_ang1_cv obl_ang1_cv": [(1, 2, 1.5, 6.9, 0.4)],
    "pro_rad1_cv obl_rad1_cv pro_rad2_cv obl_rad2_cv": [(1, 2, 1.5, 6.9, 2.6)],
    "_ellip_harm": [(5.0, 8.0, 2, 2, 3.5, 1, 1)],
    "gdtr gdtrc fdtr fdtrc chndtr _ncx2_sf _ncx2_pdf nctdtr _nct_sf _nct_pdf": [(1.6, 2.7, 0.9), (3.6, 2.7, 1.9)],
    "_landau_pdf _landau_cdf _landau_sf": [(1.6, 0.7, 0.9)],
    "ncfdtr _ncf_sf _ncf_pdf _skewnorm_cdf": [(1.6, 2.7, 0.9, 1.2)],
    "bdtr bdtrc bdtri nbdtr nbdtrc nbdtri": [(3, 8, 0.4)],
    "bdtr bdtrc _binom_cdf _binom_sf _binom_pmf": [(8, 8, 0.4), (0, 8, 0.4)],
    "_binom_cdf _binom_sf _binom_pmf _nbinom_cdf _nbinom_sf _nbinom_pmf betainccinv fdtri gdtrix": [(3.2, 8.5, 0.4)],
    "chndtrinc nctdtrit": [(9.0, 2.5, 0.4)],
    "_beta_pdf _beta_ppf gdtria nrdtrimn chndtrix _ncx2_isf _nct_isf _invgauss_ppf _invgauss_isf": [(0.4, 2.5, 1.3)],
    "_landau_ppf _landau_isf _cauchy_ppf _cauchy_isf": [(0.4, 2.5, 1.3)],
    "btdtria bdtrik nbdtrik": [(0.4, 6.5, 0.3)],
    "btdtrib bdtrin nbdtrin gdtrib nrdtrisd chndtridf nctdtrinc": [(2.5, 0.3, 0.4)],
    "fdtridfd": [(3.0, 0.7, 2.0)],
    "nctdtridf": [(0.75, 0.5, 1.5)],
    "chdtri": [(2.5, 0.4)],
    "chdtriv pdtrik stdtridf": [(0.85, 1.5)],
    "_ncf_isf _skewnorm_ppf _skewnorm_isf": [(0.4, 2.5, 3.3, 0.8)],
    "ncfdtri": [(2.5, 3.3, 0.8, 0.4)],
    "ncfdtrinc": [(2.5, 3.3, 0.4, 2.0)],
    "ncfdtridfd": [(2.0, 0.3, 0.25, 2.0)],
    "ncfdtridfn": [(0.5, 5.0, 2.0, 2.0)],
    " ".join(f"_nbinom_{moment}" for moment in "mean variance skewness kurtosis_excess".split()): [(3.5, 0.4)],
    " ".join(f"_nct_{moment}" for moment in "mean variance skewness kurtosis_excess".split()): [(7.5, 0.4)],
    " ".join(f"_ncf_{moment}" for moment in "mean variance skewness kurtosis_excess".split()): [(3.5, 12.0, 0.4)],
    "_hypergeom_pmf _hypergeom_cdf _hypergeom_sf": [(2, 5, 6, 14)],
    "_hypergeom_mean _hypergeom_variance _hypergeom_skewness": [(5, 6, 14)],
    "_stirling2_inexact": [(9, 4)],
    "_binom_ppf _binom_isf _nbinom_ppf _nbinom_isf": [(0.4, 9, 0.3)],
}

CASES = {}
for names, points in POINTS.items():
    for name in filter(vars(_ufuncs).get, names.split()):
        CASES.setdefault(name, []).extend(points)

# The whole arguments, the others, and keywords.
_X = np.array([-0.6, 0.3])
HARMONICS = {
    "legendre_p": ((3,), (_X,), {}),
    "assoc_legendre_p": ((3, -1), (_X + 0.2j,), {"branch_cut": 3, "norm": True}),
    "sph_legendre_p": ((3, np.array([[1], [-2], [4]])), (_X,), {}),
    "sph_harm_y": ((3, -1), (0.7, _X), {}),
    "legendre_p_all": ((3,), (0.4,), {}),
    "assoc_legendre_p_all": ((3, 2), (_X,), {}),
    "sph_legendre_p_all": ((3, 2), (0.4,), {}),
    "sph_harm_y_all": ((2, 2), (_X, 0.7), {}),
}
