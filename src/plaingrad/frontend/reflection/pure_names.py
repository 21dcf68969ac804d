"""The allow-list: what is declared pure in NumPy, SciPy and the standard library.

A pure callable gives a result that its arguments alone decide, changes none of them, and has no effect. So none is
here that draws (even with a seed), reads a clock, a file or a setting, prints by default, or changes its receiver.
One that calls back is here, since `purity` asks that its callbacks be pure too. A release may lack some names.
"""

_SERIES = """
    {0}2poly poly2{0} {0}add {0}companion {0}der {0}div {0}domain {0}fit {0}fromroots {0}gauss {0}grid2d {0}grid3d
    {0}int {0}line {0}mul {0}mulx {0}one {0}pow {0}roots {0}sub {0}trim {0}val {0}val2d {0}val3d {0}vander {0}vander2d
    {0}vander3d {0}weight {0}x {0}zero"""
_TRANSFORMS = "fft fft2 fftfreq fftn fftshift ifft ifft2 ifftn ifftshift irfft rfft rfftfreq"
_STRINGS = """
    capitalize center count decode encode endswith expandtabs find index ljust lower lstrip mod multiply partition
    replace rfind rindex rjust rpartition rstrip startswith strip swapcase title translate upper zfill"""

# By module: its functions, the classes that may be called, and its tables, which never change. So are its ufuncs.
NAMES = {
    "builtins": """
        abs all any ascii bin bool bytes bytes.maketrans callable chr complex dict dict.fromkeys divmod enumerate filter
        float format frozenset getattr hasattr hex int isinstance issubclass len list map max memoryview min oct ord pow
        range repr reversed round set slice sorted str str.maketrans sum tuple type zip""",
    "cmath": """
        acos acosh asin asinh atan atanh cos cosh exp isclose isfinite isinf isnan log log10 phase polar rect sin sinh
        sqrt tan tanh""",
    "collections": "namedtuple",
    "dataclasses": "asdict astuple field fields is_dataclass make_dataclass replace",
    "datetime": "date datetime time timedelta timezone",
    "decimal": "Decimal",
    "fractions": "Fraction",
    "inspect": "Parameter Signature cleandoc getmro",
    "calendar": "isleap leapdays monthrange weekday",
    "os.path": "basename dirname join normpath split splitext",
    "pathlib": "Path PurePath",
    "platform": "machine python_implementation python_version system",
    "zoneinfo": "ZoneInfo",
    "keyword": "iskeyword",
    "re": "compile escape findall finditer fullmatch match search split sub subn",
    "textwrap": "dedent fill indent shorten wrap",
    "typing": "get_args get_origin",
    "unicodedata": "category lookup name normalize",
    "math": """
        acos acosh asin asinh atan atan2 atanh cbrt ceil comb copysign cos cosh degrees dist erf erfc exp exp2 expm1
        fabs factorial floor fma fmod frexp fsum gamma gcd hypot isclose isfinite isinf isnan isqrt lcm ldexp lgamma log
        log10 log1p log2 modf nextafter perm pow prod radians remainder sin sinh sqrt sumprod tan tanh trunc ulp""",
    "operator": """
        abs add and_ attrgetter concat contains countOf eq floordiv ge getitem gt index indexOf inv invert is_ is_not
        itemgetter le length_hint lshift lt matmul mod mul ne neg not_ or_ pos pow rshift sub truediv truth xor""",
    "numpy": """
        all allclose amax amin angle any append apply_along_axis apply_over_axes arange argmax argmin argpartition
        argsort argwhere around array array_equal array_equiv array_split asanyarray asarray asarray_chkfinite
        ascontiguousarray asfortranarray asmatrix astype atleast_1d atleast_2d atleast_3d average bartlett base_repr
        binary_repr bincount blackman block bmat bool broadcast broadcast_arrays broadcast_shapes broadcast_to
        busday_count busday_offset busdaycalendar bytes_ can_cast character choose clip clongdouble column_stack
        common_type complex128 complex64 complexfloating compress concatenate convolve copy corrcoef correlate
        count_nonzero cov cross cumprod cumsum cumulative_prod cumulative_sum datetime64 datetime_data delete diag
        diag_indices diag_indices_from diagflat diagonal diff digitize dot dsplit dstack dtype ediff1d einsum
        einsum_path empty empty_like expand_dims extract eye finfo fix flatnonzero flexible flip fliplr flipud float16
        float32 float64 floating format_float_positional format_float_scientific frombuffer fromfunction fromiter
        fromstring full full_like generic geomspace gradient hamming hanning histogram histogram2d histogram_bin_edges
        histogramdd hsplit hstack i0 identity iinfo imag in1d index_exp indices inexact inner insert int16 int32 int64
        int8 integer interp intersect1d is_busday isclose iscomplex iscomplexobj isdtype isfortran isin isneginf
        isposinf isreal isrealobj isscalar issubdtype iterable ix_ kaiser kron lexsort linspace logspace longdouble
        longlong mask_indices matrix matrix_transpose max mean median meshgrid min min_scalar_type mintypecode moveaxis
        nan_to_num nanargmax nanargmin nancumprod nancumsum nanmax nanmean nanmedian nanmin nanpercentile nanprod
        nanquantile nanstd nansum nanvar ndarray ndenumerate ndim ndindex nditer nonzero number object_ ones ones_like
        outer packbits pad partition percentile piecewise poly poly1d polyadd polyder polydiv polyfit polyint polymul
        polysub polyval prod promote_types ptp quantile ravel ravel_multi_index real real_if_close repeat require
        reshape resize result_type roll rollaxis roots rot90 round row_stack s_ sctypeDict searchsorted select setdiff1d
        setxor1d shape signedinteger sinc size sort sort_complex split squeeze stack std str_ sum swapaxes take
        take_along_axis tensordot tile timedelta64 trace transpose trapezoid trapz tri tril tril_indices
        tril_indices_from trim_zeros triu triu_indices triu_indices_from typecodes typename uint16 uint32 uint64 uint8
        ulonglong union1d unique unique_all unique_counts unique_inverse unique_values unpackbits unravel_index
        unsignedinteger unstack unwrap vander var vdot vectorize void vsplit vstack where zeros zeros_like""",
    "numpy.char": f"{_STRINGS} compare_chararrays equal greater greater_equal join less less_equal not_equal",
    "numpy.dtypes": """
        BoolDType BytesDType Complex128DType Complex64DType Float16DType Float32DType Float64DType Int16DType Int32DType
        Int64DType Int8DType ObjectDType StrDType StringDType UInt16DType UInt32DType UInt64DType UInt8DType""",
    "numpy.fft": f"{_TRANSFORMS} hfft ihfft irfft2 irfftn rfft2 rfftn",
    "numpy.lib": "NumpyVersion",
    "numpy.lib.array_utils": "normalize_axis_index normalize_axis_tuple",
    "numpy.lib.recfunctions": """
        append_fields drop_fields flatten_descr get_fieldstructure get_names get_names_flat join_by merge_arrays
        rename_fields repack_fields stack_arrays structured_to_unstructured unstructured_to_structured""",
    "numpy.lib.scimath": "arccos arcsin arctanh log log10 log2 logn power sqrt",
    "numpy.lib.stride_tricks": "as_strided sliding_window_view",
    "numpy.linalg": """
        cholesky cond cross det diagonal eig eigh eigvals eigvalsh inv lstsq matmul matrix_norm matrix_power matrix_rank
        matrix_transpose multi_dot norm outer pinv qr slogdet solve svd svdvals tensordot tensorinv tensorsolve trace
        vecdot vector_norm""",
    "numpy.ma": """
        MaskedArray all allclose allequal any append argmax argmin argsort array asanyarray asarray average choose
        clump_masked clump_unmasked column_stack compress_cols compress_rows compressed concatenate convolve corrcoef
        correlate count count_masked cov cumprod cumsum default_fill_value diag diff dot filled fix_invalid getdata
        getmask getmaskarray hstack inner isMaskedArray is_mask is_masked isin make_mask make_mask_none mask_or
        masked_all masked_equal masked_greater masked_greater_equal masked_inside masked_invalid masked_less
        masked_less_equal masked_not_equal masked_outside masked_values masked_where max mean median min nonzero ones
        outer polyfit power prod ptp ravel reshape round sort stack std sum take trace transpose unique var vstack where
        zeros""",
    "numpy.polynomial": "Chebyshev Hermite HermiteE Laguerre Legendre Polynomial",
    "numpy.polynomial.chebyshev": _SERIES.format("cheb") + " chebinterpolate chebpts1 chebpts2",
    "numpy.polynomial.hermite": _SERIES.format("herm"),
    "numpy.polynomial.hermite_e": _SERIES.format("herme"),
    "numpy.polynomial.laguerre": _SERIES.format("lag"),
    "numpy.polynomial.legendre": _SERIES.format("leg"),
    "numpy.polynomial.polynomial": _SERIES.format("poly") + " polyvalfromroots",
    "numpy.polynomial.polyutils": "as_series getdomain mapdomain mapparms trimcoef trimseq",
    "numpy.rec": "array find_duplicate fromarrays fromrecords fromstring recarray",
    "numpy.strings": f"{_STRINGS} slice",
    "scipy.cluster.hierarchy": """
        average centroid complete cophenet correspond cut_tree fcluster fclusterdata from_mlab_linkage inconsistent
        is_isomorphic is_monotonic is_valid_im is_valid_linkage leaders leaves_list linkage maxRstat maxdists
        maxinconsts median num_obs_linkage optimal_leaf_ordering single to_mlab_linkage ward weighted""",
    "scipy.cluster.vq": "vq whiten",
    "scipy.constants": "convert_temperature find lambda2nu nu2lambda physical_constants precision unit value",
    "scipy.differentiate": "derivative hessian jacobian",
    "scipy.fft": f"""{_TRANSFORMS}
        dct dctn dst dstn fht fhtoffset hfft hfft2 hfftn idct idctn idst idstn ifht ihfft ihfft2 ihfftn irfft2 irfftn
        next_fast_len prev_fast_len rfft2 rfftn""",
    "scipy.fftpack": f"""{_TRANSFORMS}
        cc_diff cs_diff dct dctn diff dst dstn hilbert idct idctn idst idstn ihilbert itilbert next_fast_len sc_diff
        shift ss_diff tilbert""",
    "scipy.integrate": """
        cubature cumulative_simpson cumulative_trapezoid dblquad fixed_quad lebedev_rule newton_cotes nquad nsum odeint
        quad quad_vec romb simpson solve_bvp solve_ivp tanhsinh tplquad trapezoid""",
    "scipy.interpolate": """
        AAA Akima1DInterpolator BPoly BSpline BarycentricInterpolator CloughTocher2DInterpolator CubicHermiteSpline
        CubicSpline FloaterHormannInterpolator InterpolatedUnivariateSpline KroghInterpolator LSQBivariateSpline
        LSQSphereBivariateSpline LSQUnivariateSpline LinearNDInterpolator NdBSpline NdPPoly NearestNDInterpolator PPoly
        PchipInterpolator RBFInterpolator Rbf RectBivariateSpline RectSphereBivariateSpline RegularGridInterpolator
        SmoothBivariateSpline SmoothSphereBivariateSpline UnivariateSpline approximate_taylor_polynomial
        barycentric_interpolate bisplev bisplrep griddata insert interp1d interpn krogh_interpolate lagrange
        make_interp_spline make_lsq_spline make_smoothing_spline make_splprep make_splrep pade pchip_interpolate spalde
        splantider splder splev splint splprep splrep sproot""",
    "scipy.linalg": """
        bandwidth block_diag cdf2rdf cho_factor cho_solve cho_solve_banded cholesky cholesky_banded circulant companion
        convolution_matrix coshm cosm cossin det dft diagsvd eig eig_banded eigh eigh_tridiagonal eigvals eigvals_banded
        eigvalsh eigvalsh_tridiagonal expm expm_cond expm_frechet fiedler fiedler_companion find_best_blas_type
        fractional_matrix_power funm get_blas_funcs get_lapack_funcs hadamard hankel helmert hessenberg hilbert inv
        invhilbert invpascal ishermitian issymmetric khatri_rao ldl leslie logm lstsq lu lu_factor lu_solve
        matmul_toeplitz matrix_balance norm null_space ordqz orth orthogonal_procrustes pascal pinv pinvh polar qr
        qr_delete qr_insert qr_multiply qr_update qz rq rsf2csf schur signm sinhm sinm solve solve_banded
        solve_circulant solve_continuous_are solve_continuous_lyapunov solve_discrete_are solve_discrete_lyapunov
        solve_sylvester solve_toeplitz solve_triangular solveh_banded sqrtm subspace_angles svd svdvals tanhm tanm
        toeplitz""",
    "scipy.linalg.interpolative": """
        id_to_svd reconstruct_interp_matrix reconstruct_matrix_from_id reconstruct_skel_matrix""",
    "scipy.ndimage": """
        affine_transform binary_closing binary_dilation binary_erosion binary_fill_holes binary_hit_or_miss
        binary_opening binary_propagation black_tophat center_of_mass convolve convolve1d correlate correlate1d
        distance_transform_bf distance_transform_cdt distance_transform_edt extrema find_objects fourier_ellipsoid
        fourier_gaussian fourier_shift fourier_uniform gaussian_filter gaussian_filter1d gaussian_gradient_magnitude
        gaussian_laplace generate_binary_structure generic_filter generic_filter1d generic_gradient_magnitude
        generic_laplace geometric_transform grey_closing grey_dilation grey_erosion grey_opening histogram
        iterate_structure label labeled_comprehension laplace map_coordinates maximum maximum_filter maximum_filter1d
        maximum_position mean median median_filter minimum minimum_filter minimum_filter1d minimum_position
        morphological_gradient morphological_laplace percentile_filter prewitt rank_filter rotate shift sobel
        spline_filter spline_filter1d standard_deviation sum sum_labels uniform_filter uniform_filter1d value_indices
        variance vectorized_filter watershed_ift white_tophat zoom""",
    "scipy.optimize": """
        Bounds LinearConstraint NonlinearConstraint OptimizeResult anderson approx_fprime bisect bracket brent brenth
        brentq broyden1 broyden2 brute curve_fit diagbroyden direct excitingmixing fixed_point fmin_l_bfgs_b fminbound
        fsolve golden isotonic_regression least_squares leastsq linear_sum_assignment linearmixing linprog
        lsq_linear milp minimize minimize_scalar newton newton_krylov nnls ridder root root_scalar rosen rosen_der
        rosen_hess rosen_hess_prod shgo toms748""",
    "scipy.optimize.elementwise": "bracket_minimum bracket_root find_minimum find_root",
    "scipy.signal": """
        CZT ShortTimeFFT StateSpace TransferFunction ZerosPolesGain ZoomFFT abcd_normalize argrelextrema argrelmax
        argrelmin band_stop_obj bessel besselap bilinear bilinear_zpk bode buttap butter buttord cheb1ap cheb1ord
        cheb2ap cheb2ord cheby1 cheby2 check_COLA check_NOLA chirp choose_conv_method closest_STFT_dual_window coherence
        cont2discrete convolve convolve2d correlate correlate2d correlation_lags csd cspline1d cspline1d_eval cspline2d
        czt czt_points dbode decimate deconvolve detrend dfreqresp dimpulse dlsim dlti dstep ellip ellipap ellipord
        envelope fftconvolve filtfilt find_peaks find_peaks_cwt findfreqs firls firwin firwin2 firwin_2d freqresp freqs
        freqs_zpk freqz freqz_sos freqz_zpk gammatone gauss_spline gausspulse get_window group_delay hilbert hilbert2
        iircomb iirdesign iirfilter iirnotch iirpeak impulse invres invresz istft kaiser_atten kaiser_beta kaiserord
        lfilter lfilter_zi lfiltic lombscargle lp2bp lp2bp_zpk lp2bs lp2bs_zpk lp2hp lp2hp_zpk lp2lp lp2lp_zpk lsim lti
        max_len_seq medfilt medfilt2d minimum_phase normalize oaconvolve order_filter peak_prominences peak_widths
        periodogram place_poles qspline1d qspline1d_eval qspline2d remez resample resample_poly residue residuez
        savgol_coeffs savgol_filter sawtooth sepfir2d sos2tf sos2zpk sosfilt sosfilt_zi sosfiltfilt sosfreqz spectrogram
        spline_filter square ss2tf ss2zpk step stft sweep_poly symiirorder1 symiirorder2 tf2sos tf2ss tf2zpk
        unique_roots unit_impulse upfirdn vectorstrength welch wiener zoom_fft zpk2sos zpk2ss zpk2tf""",
    "scipy.signal.windows": """
        barthann bartlett blackman blackmanharris bohman boxcar chebwin cosine dpss exponential flattop gaussian
        general_cosine general_gaussian general_hamming hamming hann kaiser kaiser_bessel_derived lanczos nuttall parzen
        taylor triang tukey""",
    "scipy.sparse": """
        block_array block_diag bmat bsr_array bsr_matrix coo_array coo_matrix csc_array csc_matrix csr_array csr_matrix
        dia_array dia_matrix diags diags_array dok_array dok_matrix expand_dims eye eye_array find get_index_dtype
        hstack identity issparse isspmatrix isspmatrix_bsr isspmatrix_coo isspmatrix_csc isspmatrix_csr isspmatrix_dia
        isspmatrix_dok isspmatrix_lil kron kronsum lil_array lil_matrix permute_dims safely_cast_index_arrays spdiags
        swapaxes tril triu vstack""",
    "scipy.sparse.csgraph": """
        bellman_ford breadth_first_order breadth_first_tree connected_components construct_dist_matrix
        csgraph_from_dense csgraph_from_masked csgraph_masked_from_dense csgraph_to_dense csgraph_to_masked
        depth_first_order depth_first_tree dijkstra floyd_warshall johnson laplacian maximum_bipartite_matching
        maximum_flow min_weight_full_bipartite_matching minimum_spanning_tree reconstruct_path reverse_cuthill_mckee
        shortest_path structural_rank yen""",
    "scipy.sparse.linalg": """
        LaplacianNd LinearOperator aslinearoperator bicg bicgstab cg cgs expm expm_multiply factorized
        funm_multiply_krylov gcrotmk gmres inv is_sptriangular lgmres lobpcg lsmr lsqr matrix_power minres norm qmr
        spbandwidth spilu splu spsolve spsolve_triangular tfqmr""",
    "scipy.spatial": """
        ConvexHull Delaunay HalfspaceIntersection KDTree Rectangle SphericalVoronoi Voronoi cKDTree distance_matrix
        geometric_slerp minkowski_distance minkowski_distance_p procrustes tsearch""",
    "scipy.spatial.distance": """
        braycurtis canberra cdist chebyshev cityblock correlation cosine dice euclidean hamming is_valid_dm is_valid_y
        jaccard jensenshannon mahalanobis minkowski num_obs_dm num_obs_y pdist rogerstanimoto russellrao seuclidean
        sokalsneath sqeuclidean squareform yule""",
    "scipy.spatial.transform": "RigidTransform Rotation RotationSpline Slerp",
    "scipy.special": """
        ai_zeros assoc_laguerre bei_zeros beip_zeros ber_zeros bernoulli berp_zeros bi_zeros chebyc chebys chebyt chebyu
        comb diric ellip_harm ellip_harm_2 ellip_normal erf_zeros euler factorial factorial2 factorialk fresnel_zeros
        fresnelc_zeros fresnels_zeros gegenbauer genlaguerre h1vp h2vp hermite hermitenorm ivp jacobi jn_zeros
        jnjnp_zeros jnp_zeros jnyn_zeros jvp kei_zeros keip_zeros kelvin_zeros ker_zeros kerp_zeros kvp laguerre
        lambertw legendre lmbda log_softmax logsumexp lqmn lqn mathieu_even_coef mathieu_odd_coef multigammaln
        obl_cv_seq pbdn_seq pbdv_seq pbvv_seq perm polygamma pro_cv_seq riccati_jn riccati_yn roots_chebyc roots_chebys
        roots_chebyt roots_chebyu roots_gegenbauer roots_genlaguerre roots_hermite roots_hermitenorm roots_jacobi
        roots_laguerre roots_legendre roots_sh_chebyt roots_sh_chebyu roots_sh_jacobi roots_sh_legendre sh_chebyt
        sh_chebyu sh_jacobi sh_legendre sinc softmax softplus spherical_in spherical_jn spherical_kn spherical_yn
        stirling2 y0_zeros y1_zeros y1p_zeros yn_zeros ynp_zeros yvp zeta""",
    "scipy.stats": """
        Binomial CensoredData Logistic Mixture Normal Uniform abs alexandergovern anderson anderson_ksamp ansari
        barnard_exact bartlett bayes_mvs binned_statistic binned_statistic_2d binned_statistic_dd binomtest
        boschloo_exact boxcox boxcox_llf boxcox_normmax boxcox_normplot brunnermunzel chatterjeexi chi2_contingency
        chisquare circmean circstd circvar combine_pvalues cramervonmises cramervonmises_2samp cumfreq describe
        differential_entropy directional_stats ecdf energy_distance entropy epps_singleton_2samp exp expectile f_oneway
        false_discovery_control fligner friedmanchisquare gaussian_kde gmean gstd gzscore hmean iqr jarque_bera
        kendalltau kruskal ks_1samp ks_2samp kstat kstatvar kstest kurtosis kurtosistest levene linregress lmoment log
        logrank mannwhitneyu median_abs_deviation median_test mode moment mood mvsdist normaltest obrientransform
        order_statistic page_trend_test pearsonr percentileofscore pmean pointbiserialr poisson_means_test
        power_divergence ppcc_max ppcc_plot probplot quantile quantile_test rankdata ranksums relfreq rv_discrete
        rv_histogram scoreatpercentile sem shapiro siegelslopes sigmaclip skew skewtest somersd spearmanr spearmanrho
        theilslopes tiecorrect tmax tmean tmin trim1 trim_mean trimboth truncate tsem tstd ttest_1samp ttest_ind
        ttest_ind_from_stats ttest_rel tukey_hsd tvar variation wasserstein_distance wasserstein_distance_nd weightedtau
        wilcoxon yeojohnson yeojohnson_llf yeojohnson_normmax yeojohnson_normplot zmap zscore""",
    "scipy.stats.contingency": "association crosstab expected_freq margins odds_ratio relative_risk",
    "scipy.stats.mstats": """
        argstoarray brunnermunzel compare_medians_ms count_tied_groups describe f_oneway find_repeats friedmanchisquare
        hdmedian hdquantiles hdquantiles_sd idealfourths kendalltau kendalltau_seasonal kruskal ks_1samp ks_2samp kstest
        kurtosis kurtosistest linregress mannwhitneyu median_cihs mjci mode moment mquantiles mquantiles_cimj msign
        normaltest obrientransform pearsonr plotting_positions pointbiserialr rankdata rsh scoreatpercentile sem
        sen_seasonal_slopes siegelslopes skew skewtest spearmanr theilslopes tmax tmean tmin trim trima trimboth
        trimmed_mean trimmed_mean_ci trimmed_std trimmed_stde trimmed_var trimr trimtail tsem ttest_1samp ttest_ind
        ttest_rel tvar variation winsorize""",
    "scipy.stats.qmc": "discrepancy geometric_discrepancy scale update_discrepancy",
    "sklearn._loss._loss": "CyHalfGammaLoss CyHalfPoissonLoss CyHalfSquaredError CyHalfTweedieLoss",
}

_ARRAYS = """
    all any argmax argmin argsort astype choose clip compress conj conjugate copy cumprod cumsum diagonal dot flatten
    item max mean min nonzero prod ptp ravel repeat reshape round searchsorted squeeze std sum swapaxes take tobytes
    tolist trace transpose var view"""
_RESULTS = "copy get items keys values"

# For a class, or for all the classes of a package, the methods. Their attributes and operators are pure too.
METHODS = {
    "builtins.SuperLU": "solve",
    "builtins.fortran": "__call__",
    "dataclasses": "",
    "datetime": """
        astimezone combine date fromisocalendar fromisoformat fromordinal isocalendar isoformat isoweekday replace
        strftime strptime time timestamp timetuple toordinal total_seconds utcoffset utctimetuple weekday""",
    "pathlib": "as_posix is_absolute joinpath with_name with_stem with_suffix",
    "time.struct_time": "",
    "zoneinfo": "dst tzname utcoffset",
    "decimal": """
        adjusted as_integer_ratio as_tuple copy_abs copy_negate copy_sign from_float is_finite is_infinite is_nan
        is_signed is_zero""",
    "builtins.mappingproxy": _RESULTS,
    "inspect.Parameter": "replace",
    "inspect.Signature": "replace",
    "inspect._empty": "",
    "re": "end expand findall finditer fullmatch group groupdict groups match search span split start sub subn",
    "sys": "",
    "numpy": f"""{_ARRAYS}
        __call__ accumulate as_integer_ratio bit_count deriv getA getA1 getH getI getT hex integ is_integer outer reduce
        reduceat resolve_dtypes""",
    "numpy._globals": "",
    "numpy.lib.NumpyVersion": "",
    "numpy.lib._index_tricks_impl": "",
    "numpy.ma": f"{_ARRAYS} __call__ anom compressed count filled",
    "numpy.polynomial": """
        __call__ basis cast convert copy cutdeg degree deriv fit fromroots has_samecoef has_samedomain has_sametype
        has_samewindow identity integ interpolate linspace mapparms roots trim truncate""",
    "operator": "__call__",
    "scipy._lib._util": _RESULTS,
    "scipy.integrate": f"{_RESULTS} __call__",
    "scipy.interpolate": """
        __call__ antiderivative basis_element construct_fast derivative derivatives design_matrix ev
        from_bernstein_basis from_derivatives from_power_basis from_spline get_coeffs get_knots get_residual insert_knot
        integral integrate integrate_1d partial_derivative poles residues roots solve""",
    "scipy.optimize": f"{_RESULTS} dot matmat matvec residual todense",
    "scipy.signal": """
        __call__ bode extent freqresp from_dual from_win_equals_dual from_window impulse istft k_max nearest_k_p output
        p_max p_num p_range points spectrogram step stft stft_detrend t to_discrete to_ss to_tf to_zpk
        upper_border_begin""",
    "scipy.sparse": """
        __call__ adjoint arcsin arcsinh arctan arctanh argmax argmin asformat asfptype astype ceil conj conjugate copy
        count_nonzero deg2rad diagonal dot eigenvalues eigenvectors expm1 floor get getH get_shape getcol getformat
        getnnz getrow log1p matmat matvec max maximum mean min minimum multiply nanmax nanmin nonzero power rad2deg
        reshape rint rmatmat rmatvec sign sin sinh solve sorted_indices sqrt sum tan tanh tensordot toarray tobsr tocoo
        tocsc tocsr todense todia todok tolil tosparse trace transpose trunc""",
    "scipy.spatial": """
        __call__ align_vectors apply approx_equal as_components as_davenport as_dual_quat as_euler as_exp_coords
        as_matrix as_mrp as_quat as_rotvec calculate_areas concatenate count_neighbors create_group find_simplex
        from_components from_davenport from_dual_quat from_euler from_exp_coords from_matrix from_mrp from_quat
        from_rotation from_rotvec from_translation identity inv lift_points magnitude max_distance_point
        max_distance_rectangle mean min_distance_point min_distance_rectangle plane_distance query query_ball_point
        query_ball_tree query_pairs reduce sparse_distance_matrix split volume""",
    "scipy.special": "__call__ deriv integ",
    "scipy.stats": """
        __call__ ccdf cdf colorize confidence_interval cov covariance_factor entropy evaluate expect fit fit_loc_scale
        freeze from_cholesky from_diagonal from_eigendecomposition from_precision iccdf icdf ilogccdf ilogcdf
        integrate_box_1d integrate_gaussian integrate_kde interval interval_censored isf kurtosis left_censored logccdf
        logcdf logentropy logpdf logpmf logsf marginal mean median mode moment nnlf num_censored pdf pmf ppf
        proportion_ci right_censored scotts_factor sf silverman_factor skewness standard_deviation stats std support var
        variance whiten""",
    "sklearn._loss": "",
    "typing": "",
}

# These functions of NumPy are not pure, but they change nothing other than an argument, so Python may repeat a call.
REPEATABLE = """
    array2string array_repr array_str copyto datetime_as_string fill_diagonal from_dlpack frompyfunc may_share_memory
    place put put_along_axis putmask shares_memory"""
# A call that sets one of these parameters, or has it among a solver's options, is not pure.
IMPURE_OPTIONS = (
    "disp inplace iprint measure out overwrite plot printmessg random_state seed show verbose verbosityLevel"
)
# As the argument of a NumPy function, each of these words may ask for the time.
CLOCKS = "now today"
# They draw from NumPy's global generator to estimate a norm or to order their work, which moves only last digits.
DRAW_IN_PASSING = "BarycentricInterpolator barycentric_interpolate expm expm_multiply fractional_matrix_power logm"
# They look at a class or a `Decimal` that they are given, and neither call the one nor round the other.
INSPECTING = """
    Decimal Fraction bool complex field fields float get_args get_origin getmro int is_dataclass issubclass
    make_dataclass namedtuple"""
