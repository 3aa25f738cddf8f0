"""The linear spectrum of a cosmology, from CAMB."""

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
    import camb  # Slow to import, and most jobs bring a table.

    k_max = 10.0
    try:
        parameters = camb.set_params(
            H0=100 * h,
            ombh2=omega_b * h**2,
            omch2=(omega_m - omega_b) * h**2,
            mnu=0.0,
            num_massive_neutrinos=0,
            ns=n_s,
            WantCls=False,
        )
        # CAMB's default sampling is too sparse for the last wiggles.
        parameters.set_matter_power(redshifts=[0.0], kmax=1.1 * k_max * h, k_per_logint=30)
        k, _, power = camb.get_results(parameters).get_matter_power_spectrum(
            minkh=1e-4, maxkh=k_max, npoints=1200
        )
    except (camb.CAMBError, camb.CAMBValueError) as error:
        raise InputError(f"CAMB cannot compute this cosmology: {error}") from error
    spectrum = LinearSpectrum(k, power[0])
    return spectrum.scaled((sigma8 / spectrum.sigma8) ** 2)
