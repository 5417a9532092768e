"""cuTile's export of cubins and Tile IR, which tilec does not make."""

from typing import Any, NoReturn

from tilec._frontend.errors import TileUnsupportedFeatureError


class Refused(type):
    """Any use of such a class raises. Importing it does not, nor does looking for other names."""

    def __call__(cls, *args: Any, **kwargs: Any) -> NoReturn:
        raise TileUnsupportedFeatureError(
            f"tilec has no `compilation.{cls.__name__}`. To compile ahead of time, give the source"
            ' from `kernel.emit("tile", *args)` to the `tilec` command'
        )

    from_kernel_args = cutile_python_v1 = cutile_python_v2 = __call__


__all__ = [
    *("export_kernel", "mangle_kernel_name", "demangle_kernel_name"),
    *("CallingConvention", "KernelSignature", "ConstantValue"),
    *(
        f"{each}Constraint"
        for each in ("Scalar", "Array", "List", "Tuple", "Constant", "Parameter")
    ),
]
globals().update({name: Refused(name, (), {}) for name in __all__})
