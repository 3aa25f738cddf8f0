"""The linear spectrum of a cosmology, from CAMB."""

from bao_kernels.cosmology.parameters import Parameters
from bao_kernels.cosmology.spectrum import LinearSpectrum
from bao_kernels.errors import InputError


def camb_spectrum(
    omega_m: float, omega_b: float, h: float, n_s: float, sigma8: float
) -> LinearSpectrum:
    """Return the matter spectrum at z = 0 in flat ΛCDM with massless neutrinos.

    `omega_m` and `omega_b` are fractions of the critical density, without a factor h².
    """
    if not (0 < omega_b < omega_m <= 1 and 0.2 < h < 2 and sigma8 > 0):
        raise InputError(
            "CAMB needs 0 < Omega_b < Omega_m ≤ 1, h = H0 / 100 between 0.2 and 2, and sigma8 > 0;"
            f" got Omega_b = {omega_b:g}, Omega_m = {omega_m:g}, h = {h:g}, sigma8 = {sigma8:g}."
        )
    # The amplitude is arbitrary, since the result is rescaled.
    cosmology = Parameters(h, (omega_m - omega_b) * h**2, omega_b * h**2, n_s, a_s=2e-9)
    spectrum = _run_camb(cosmology, 0.0, 1e-4, 10.0)
    return spectrum.scaled((sigma8 / spectrum.sigma8) ** 2)


def camb_power(cosmology: Parameters, redshift: float) -> LinearSpectrum:
    """Return the matter spectrum at a redshift, normalised by the primordial amplitude.

    Its wavenumbers are fixed in 1/Mpc, so that its extrapolated ends do not depend on h.
    """
    return _run_camb(cosmology, redshift, 7e-5 / cosmology.h, 7.0 / cosmology.h)


def _run_camb(cosmology: Parameters, redshift: float, k_min: float, k_max: float) -> LinearSpectrum:
    import camb  # Slow to import, and most jobs bring a table.

    try:
        parameters = camb.set_params(
            H0=100 * cosmology.h,
            ombh2=cosmology.omega_b,
            omch2=cosmology.omega_c,
            mnu=0.0,
            num_massive_neutrinos=0,
            ns=cosmology.n_s,
            As=cosmology.a_s,
            WantCls=False,
        )
        # By default, CAMB's switches between approximations leave kinks of 3e-4 near k = 0.07.
        parameters.Accuracy.TimeSwitchBoost = 3
        # CAMB's default sampling is too sparse for the last wiggles.
        parameters.set_matter_power(
            redshifts=[redshift], kmax=1.1 * k_max * cosmology.h, k_per_logint=30
        )
        k, _, power = camb.get_results(parameters).get_matter_power_spectrum(
            minkh=k_min, maxkh=k_max, npoints=1200
        )
    except (camb.CAMBError, camb.CAMBValueError) as error:
        raise InputError(f"CAMB cannot compute this cosmology: {error}") from error
    return LinearSpectrum(k, power[0])
