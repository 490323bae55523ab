"""The C structs, under their C names. A test compares each field with the compiler's layout."""

from ctypes import CFUNCTYPE, POINTER, Structure, c_bool, c_char, c_char_p, c_double, c_int, c_size_t, c_uint, c_void_p
from typing import Any

Resume = CFUNCTYPE(None)
_ints, _doubles, _lens = c_int * 2, c_double * 2, c_double * 14


def _fields(**types: Any) -> list[tuple[str, Any]]:
    return list(types.items())


class sb_error(Structure):
    _fields_ = _fields(message=c_char * 1024)


class sb_option(Structure):
    _fields_ = _fields(name=c_char_p, value=c_char_p, help=c_char_p, uses=c_uint)


class sb_optics(Structure):
    _fields_ = _fields(
        voltage_kV=c_double,
        semiangle_mrad=c_double,
        scan_step_A=_doubles,
        detector_step_mrad=c_double,
        center_px=_doubles,
        rotation_deg=c_double,
        flip=c_int,
        lens_nm=_lens,
        lens_deg=_lens,
        tilt_mrad=_doubles,
        depth_nm=c_double,
        focal_spread_nm=c_double,
        ellipticity=c_double,
        long_axis_deg=c_double,
        gap_px=_doubles,
        gap_after_px=_doubles,
    )


class sb_region(Structure):
    _fields_ = _fields(first=_ints, size=_ints)


class sb_settings(Structure):
    _fields_ = _fields(optics=sb_optics, region=sb_region, method=c_int, upsample=c_int)


class sb_scan_info(Structure):
    _fields_ = _fields(
        scan=_ints,
        detector=_ints,
        type=c_int,
        recorded=sb_optics,
        step_uncertain=c_bool,
        scans=c_int,
        detector_step_per_A=c_double,
    )


class sb_frame_source(Structure):
    _fields_ = _fields(
        info=sb_scan_info,
        frames=c_void_p,
        read=c_void_p,
        user=c_void_p,
        described_by=c_char_p,
        voltage_kV=c_double,
        semiangle_mrad=c_double,
        scales=c_double * 4,
        units=c_char_p * 4,
        files=POINTER(c_char_p),
        files_are_writable=c_bool,
    )


class sb_series_input(Structure):
    _fields_ = _fields(path=c_char_p, frames=POINTER(sb_frame_source))


class sb_shape(Structure):
    _fields_ = _fields(kind=c_int, center=_doubles, radius=c_double, inner_radius=c_double, half_size=_doubles)


class sb_device_info(Structure):
    _fields_ = _fields(name=c_char * 128, memory_bytes=c_size_t, is_gpu=c_bool, start_s=c_double)


class sb_bytes(Structure):
    _fields_ = _fields(data=c_void_p, size=c_size_t)


class sb_target(Structure):
    _fields_ = _fields(path=c_char_p, overwrite=c_bool, inputs=c_void_p)


class sb_image(Structure):
    _fields_ = _fields(name=c_char_p, values=c_void_p, size=_ints, pixel_A=_doubles, slices=c_int, slice_A=c_double)


class sb_fact(Structure):
    _fields_ = _fields(label=c_char * 32, text=c_char * 192)


class sb_view(Structure):
    _fields_ = _fields(
        optics=sb_optics,
        method=c_int,
        upsample=c_int,
        preview=c_bool,
        loss=c_bool,
        no_agreement=c_bool,
        pixel_share=c_int,
    )


class sb_drawing(Structure):
    _fields_ = _fields(phase=sb_image, agreement=c_double, loss=c_double)


class sb_spot(Structure):
    _fields_ = _fields(per_A=_doubles, explained=c_double, bin=c_int, maps=sb_image)


class sb_simulation(Structure):
    _fields_ = _fields(
        optics=sb_optics,
        scan=_ints,
        detector=_ints,
        type=c_int,
        specimen=c_int,
        peak_rad=c_double,
        electrons=c_double,
        background=c_double,
        descan_px=_doubles * 2,
        flagged_pixels=c_int,
        stuck_pixels=c_int,
        tile=c_int,
        seed=c_int,
        noise_seed=c_int,
        source_A=c_double,
        sharing=c_double,
        pedestal=c_int,
        origin_A=_doubles,
        scan_drift_A=_doubles,
        flyback_lag_A=c_double,
        jitter_A=c_double,
        row_jitter_A=c_double,
    )


class sb_narrow_matrix(Structure):
    _fields_ = _fields(
        format=c_int,
        rows=c_size_t,
        columns=c_size_t,
        codes=c_void_p,
        block=c_size_t * 2,
        scales=c_void_p,
        scale_count=c_size_t,
    )


class sb_narrow_extras(Structure):
    _fields_ = _fields(bias=c_void_p, bias_count=c_size_t, silu=c_bool, residual=c_void_p, residual_count=c_size_t)


class sb_web_module(Structure):
    _fields_ = _fields(name=c_char_p, text=c_char_p)


class sb_python_watch(Structure):
    _fields_ = _fields(resume=Resume, done=c_bool, stage=c_char_p, fraction=c_double, due_s=c_double)


class sb_python_reader(Structure):
    _fields_ = _fields(resume=Resume, done=c_bool, first_frame=c_size_t, frames=c_size_t, out=c_void_p)
